"""Texts and searches, on which the page's search and the server's must agree."""

TEXTS = [
    "The war is over.",
    "A warm award.",
    "I don't know.",
    "They DON´T, and Don&#39;s here.",
    "A terri\u00adble ﬁlm, Straße 1.",
    "No price-\nfixing at the cafe\u0301.",
    "İSTANBUL 和合同法",
    "We don&rsquo;t 😀 sell C++ (yet).",
]
# For each search, the number of each text that it finds, and the words that it marks there.
SEARCHES = {
    "war": {0: "war"},
    "war*": {0: "war", 1: "war"},
    "*ward": {1: "ward"},
    "don’t": {2: "don't", 3: "DON´T", 7: "don&rsquo;t"},
    "don's": {3: "Don&#39;s"},
    "terrible  film": {4: "terri\u00adble ﬁlm"},
    "STRASSE": {4: "Straße"},
    "price-fixing": {5: "price-\nfixing"},
    "café": {5: "cafe\u0301"},
    "istanbul": {6: "İSTANBUL"},
    "合同": {6: "合同"},
    "c++ (yet)": {7: "C++ (yet)"},
    "wa": {},
}
