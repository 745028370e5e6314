"""New rows from Python, with their columns named as a model knows them."""

from typing import Any

from netlet.columns.frames import as_data, is_one_row
from netlet.data.stored import Table
from netlet.encoders.preprocessor import Preprocessor
from netlet.errors import NetletError
from netlet.terms import term


def matched(X: Any, preprocessor: Preprocessor, owner: str = "the model") -> Any:
    """Columns are matched by name where both sides have names, and otherwise by place."""
    columns, used = list(preprocessor.columns), list(preprocessor.used_columns)
    X, named = as_data([dict(X)] if is_one_row(X, preprocessor.used_columns) else X)
    if isinstance(X, Table) and not columns:
        forms = term("files, or an array (n, height, width). Pass one in a list", "a picture file, or a folder of them")
        raise NetletError(f"This model takes pictures: {forms}.")
    if not isinstance(X, Table):
        if columns:
            raise NetletError(f"This model learned from {preprocessor.kind} data, so it cannot take pictures.")
        return X
    if X.columns == ["text"] and (column := preprocessor.text_column):  # from a list of strings or from .txt files
        return X if column == "text" else X.rename({"text": column})
    if named and (preprocessor.named or set(used) <= set(X.columns)):
        return X
    if set(X.columns) == set(columns):  # pandas may number them
        return X
    if X.width != len(columns) and not X.width == len(used) == 1:
        raise NetletError(f"X has {X.width} features, but {owner} is expecting {len(columns)} features as input.")
    names = used if X.width == 1 else columns
    return X if X.columns == names else X.rename(dict(zip(X.columns, names, strict=True)))
