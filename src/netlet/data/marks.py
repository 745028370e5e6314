"""What people and programs write in a cell that has no value, in lower case."""

MISSING_MARKS = frozenset(
    {"", "?", "??", "-", "--", "---", "–", "—", ".", "..", "...", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan"}
    | {"nat", "null", "none", "nil", "\\n", "missing", "unknown", "inf", "+inf", "-inf", "infinity", "-infinity"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv", "#wert!", "k.a."}
)
