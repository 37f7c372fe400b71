"""scikit-learn's protocols for tags and metadata. It is imported only when they are used."""

from __future__ import annotations

import inspect
from typing import Any, Self

from shoal._parameters import Parameterised


class Routable(Parameterised):
    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        tags = Tags(estimator_type="clusterer", target_tags=TargetTags(required=False))
        tags.input_tags.pairwise = getattr(self, "metric", None) == "precomputed"
        return tags

    def get_metadata_routing(self) -> Any:
        """Which arguments a scikit-learn meta-estimator passes on to this one."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if "_metadata_request" in vars(self):
            return get_routing_for_object(self._metadata_request)
        requests = MetadataRequest(owner=type(self).__name__)
        for method in filter(lambda name: hasattr(self, name), ("fit", "partial_fit", "score")):
            for name in inspect.signature(getattr(self, method)).parameters.keys() - {"X", "y"}:
                getattr(requests, method).add_request(param=name, alias=None)
        return requests

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Say which metadata, such as `sample_weight`, is routed to `fit`, or under what alias."""
        return self._request("fit", requests)

    def set_partial_fit_request(self, **requests: bool | str | None) -> Self:
        """As `set_fit_request`, for `partial_fit`."""
        return self._request("partial_fit", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """As `set_fit_request`, for `score`."""
        return self._request("score", requests)

    def _request(self, method: str, aliases: dict[str, bool | str | None]) -> Self:
        import sklearn

        if not sklearn.get_config()["enable_metadata_routing"]:
            raise RuntimeError("this needs sklearn.set_config(enable_metadata_routing=True)")
        requests = self.get_metadata_routing()
        for name, alias in aliases.items():
            if name not in getattr(requests, method).requests:
                raise TypeError(f"{type(self).__name__}.{method} takes no metadata named {name!r}")
            getattr(requests, method).add_request(param=name, alias=alias)
        # scikit-learn's `clone` copies an attribute of this name.
        self._metadata_request: Any = requests
        return self
