"""Scripts that put no spaces between words, whose text is compared character by character."""

SCRIPTS = (
    *("Han", "Hiragana", "Katakana", "Bopomofo", "Yi", "Tibetan", "Javanese", "Balinese"),
    *("Thai", "Lao", "Khmer", "Myanmar", "Tai_Le", "Tai_Tham", "Tai_Viet", "New_Tai_Lue"),
)
UNSPACED = "[" + "".join(rf"\p{{{script}}}" for script in SCRIPTS) + r"ー]\p{M}*"
"""Such a character and its combining marks, as a pattern for Arrow or for `regex`."""
