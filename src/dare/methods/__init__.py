"""The ways to turn frames into a preview. A new method is a `Model` and one line here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dare.errors import DareError

if TYPE_CHECKING:
    from dare.methods.base import Model

METHODS = {
    "adaptive": "dare.methods.adaptive.model:AdaptiveModel",
    "dare": "dare.methods.paper.model:PaperModel",
    "plus": "dare.methods.plus.model:PlusModel",
    "tensor": "dare.methods.tensor.model:TensorModel",
    "neural": "dare.methods.neural.model:NeuralModel",
}


def model_of(method: str) -> "type[Model[Any]]":
    if method not in METHODS:
        raise DareError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    module, name = METHODS[method].split(":")
    model: type[Model[Any]] = getattr(import_module(module), name)
    return model
