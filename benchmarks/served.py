"""One system in a process of its own, for `benchmarks.serving`. It imports only what it serves.

python served.py SYSTEM MODEL [TEXTS]

It prints one answer as soon as it can. Given a JSON list of texts, it then prints its timings.
"""

import json
import re
import sys
import time
from collections.abc import Callable

SINGLES = 200
SETFIT_TEXTS = 300  # It is too slow for more.


def load(system: str, model: str) -> Callable[[list[str]], list]:
    """Gives a function from texts to labels. Ours make whole records on the way."""
    if system == "fasttext":
        import fasttext

        loaded = fasttext.load_model(model)

        def labels(texts: list[str]) -> list:
            words = [" ".join(re.findall(r"\w+|[^\w\s]", text.lower())) for text in texts]
            return [int(tags[0].removeprefix("__label__")) for tags in loaded.predict(words)[0]]

        return labels
    if system in ("svm", "transform"):
        import pickle

        with open(model, "rb") as file:
            pipeline = pickle.load(file)
        if system == "transform":
            return lambda texts: [None] * pipeline[0].transform(texts).shape[0]
        return lambda texts: pipeline.predict(texts).tolist()
    if system == "model2vec":
        from model2vec.inference import StaticModelPipeline

        static = StaticModelPipeline.from_pretrained(model)
        return lambda texts: list(map(int, static.predict(texts, use_multiprocessing=False)))
    if system == "setfit":
        from setfit import SetFitModel

        tuned = SetFitModel.from_pretrained(model)
        return lambda texts: tuned.predict(texts, as_numpy=True).tolist()
    if system == "library":
        import hier_select

        loaded = hier_select.load(model, "cpu")
        return lambda texts: [record["label"] for record in hier_select.predict(loaded, texts)]
    sys.path.insert(0, model)
    import hier_select_model

    loaded = hier_select_model.load(threads=1)
    return lambda texts: [record["label"] for record in loaded.predict(texts)]


def main(system: str, model: str, texts_file: str | None = None) -> None:
    predict = load(system, model)
    print(predict(["A fine film. I liked it."]), flush=True)
    if texts_file is None:
        return
    with open(texts_file, encoding="utf-8") as file:
        texts = json.load(file)[: SETFIT_TEXTS if system == "setfit" else None]
    began = time.perf_counter()
    labels = predict(texts)
    rate = len(texts) / (time.perf_counter() - began)
    latencies = []
    for text in texts[: min(SINGLES, len(texts) // 20)]:
        began = time.perf_counter()
        predict([text])
        latencies.append(time.perf_counter() - began)
    with open("/proc/self/status") as status:  # `ru_maxrss` would start at the parent's size.
        peak = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) / 1000
    latency = sorted(latencies)[len(latencies) // 2]
    print(json.dumps({"labels": labels, "rate": rate, "latency": latency, "peak_mb": peak}))


if __name__ == "__main__":
    main(*sys.argv[1:])
