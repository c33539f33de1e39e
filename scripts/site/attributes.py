"""A Griffe extension that shows attributes as their users see them, and not as the source assigns them."""

import griffe

_ASYNC_MAKERS = ("threaded", "awaitable")


class Attributes(griffe.Extension):
    def on_attribute_instance(self, *, attr: griffe.Attribute, **unused: object) -> None:
        value = attr.value
        # An async method that is made from a blocking one, as in `info = threaded(Run.info)`.
        if isinstance(value, griffe.ExprCall) and str(value.function).endswith(_ASYNC_MAKERS):
            (method,) = value.arguments
            text = f"The awaitable form of [`{method}`][{method.canonical_path}], with the same arguments."
            attr.docstring, attr.value = griffe.Docstring(text, parent=attr), None
        # One that `__init__` sets, as in `self.llm = LLM(...)` or `self.id = id`.
        elif value and attr.labels == {"instance-attribute"} and (init := attr.parent.members.get("__init__")):
            if isinstance(value, griffe.ExprCall) and value.canonical_name[0].isupper():
                attr.annotation = attr.annotation or value.function
            elif str(value) in init.parameters:
                attr.annotation = attr.annotation or init.parameters[str(value)].annotation
            attr.value = None
