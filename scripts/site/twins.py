"""A Griffe extension. Async methods that are made from blocking ones, as in `info = threaded(Run.info)`, say so."""

import griffe

_MAKERS = ("threaded", "awaitable")


class Twins(griffe.Extension):
    def on_attribute_instance(self, *, attr: griffe.Attribute, **unused: object) -> None:
        call = attr.value
        if isinstance(call, griffe.ExprCall) and str(call.function).endswith(_MAKERS):
            (method,) = call.arguments
            text = f"The awaitable form of [`{method}`][{method.canonical_path}], with the same arguments."
            attr.docstring, attr.value, attr.labels = griffe.Docstring(text, parent=attr), None, {"async"}
