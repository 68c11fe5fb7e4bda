"""Generated reviews with a question about each dish, and the sentence that answers it."""

import random

from examples.generate_reviews import OPINIONS, WORDS, sentence

DISHES = ["soup", "bread", "coffee", "fish"]


def made_up_name(rng):
    return "".join(rng.choice("bdfgklmz") + rng.choice("aeiou") for _ in range(4))


def question_rows(documents, seed, fixed=True):
    """With `fixed`, each review is asked about the same dishes. If not, no name comes twice."""
    rng, rows = random.Random(seed), []
    for number in range(documents):
        dishes = DISHES if fixed else [made_up_name(rng) for _ in DISHES]
        answers = {dish: rng.choice(["pos", "neg", "unsaid"]) for dish in dishes}
        opinions = {
            dish: rng.choice(OPINIONS).format(thing=dish, word=rng.choice(WORDS[answer]))
            for dish, answer in answers.items()
            if answer != "unsaid"
        }
        fillers = {sentence(rng) for _ in range(4)}
        parts = [*opinions.values(), *sorted(text for text in fillers if "asked" not in text)]
        text = " ".join([*rng.sample(parts, len(parts)), f"That was visit {seed}{number}."])
        for dish, answer in answers.items():
            said = [opinions[dish]] if dish in opinions else []
            row = {"id": f"{number}/{dish}", "text": text, "query": f"How was the {dish}?"}
            spans = [[text.index(part), text.index(part) + len(part)] for part in said]
            rows.append({**row, "label": answer, "rationales": spans})
    return rows


def clause_rows(documents, seed):
    """The dishes that a review gives an opinion of are its labels, each with its evidence."""
    by_text = {}
    for row in question_rows(documents, seed):
        evidence = by_text.setdefault(row["text"], [])
        if row["rationales"]:
            evidence.append({"label": row["id"].split("/")[1], "spans": row["rationales"]})
    return [
        {"text": text, "label": [item["label"] for item in evidence], "evidence": evidence}
        for text, evidence in by_text.items()
    ]
