"""The one hook through which every component enters, built-ins included."""

from collections.abc import Iterable

import pluggy

from .components import ComponentConfig

ENTRY_POINT_GROUP = "pnpkit.v1"

hookspec = pluggy.HookspecMarker("pnpkit")
hookimpl = pluggy.HookimplMarker("pnpkit")


class Hooks:
    @hookspec
    def pnpkit_components(self) -> Iterable[type[ComponentConfig]] | None:
        """The config classes of the plugin's components."""
