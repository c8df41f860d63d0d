"""The editor without its browser: takes a request, and updates the views."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from treejit.data.tables import Table
from treejit.data.targets import Target
from treejit.edit.editing import recoded
from treejit.edit.regrowth import Candidate
from treejit.edit.workbench import Site, Workbench
from treejit.editor import panels
from treejit.editor.drafts import Draft, draft_for
from treejit.editor.history import History, Version
from treejit.editor.scores import scores_of
from treejit.editor.steps import Script, Step
from treejit.grow.pruning import Path
from treejit.tree.segments import Address, address_of, lineage, node_toward
from treejit.views.picture.drawing import Drawing
from treejit.views.picture.scene import Scene

ACTIONS = "select move take open close preview accept grow prune slide name undo redo code".split()  # noqa: SIM905


@dataclass(frozen=True)
class Rows:
    """What `explore` was given. A tree is judged on the hold-out rows, or without any, on those of training."""

    bench: Workbench
    is_weighted: bool  # Training has a `sample_weight`.
    has_holdout: bool
    judged: Table
    target: Target  # Of the judged rows, without class weights.
    scene_of: Callable[[Any], Scene]  # A model with the judged rows.
    is_plain_fit: Callable[[], bool]  # Whether a fit on the training rows gives the first model. It may take one.


@dataclass(frozen=True)
class Focus:
    """A version of the tree, and all that is worked out for the node that is selected in it."""

    version: Version
    scene: Scene
    drawing: Drawing
    site: Site
    candidates: list[Candidate]


class Session:
    """`views` has a dict for each part of the editor. Each method in ACTIONS works out all that can fail before it
    changes anything."""

    def __init__(self, model: Any, steps: tuple[Step, ...], rows: Rows) -> None:
        """The editor opens on the model after these steps."""
        self.given = model
        self.rows = rows
        self.views: dict[str, dict[str, Any]] = {"status": {}, "source": {}}
        self.focus: Focus | None = None
        self.draft: Draft | None = None
        self.unfolded: set[Address] = set()
        for step in steps:
            model = step.applied_to(model, rows.bench)
        self.history = History(Version(model, steps, self._scores(model)))
        self._show(self._focus_on(self.history.current, ()))

    @property
    def model(self) -> Any:
        return self.history.current.model

    @property
    def script(self) -> str:
        return Script(self.rows.is_weighted).text(self.given, self._is_plain_fit, self.history.current.steps)

    def answer(self, action: str, **arguments: Any) -> None:
        """A refusal or a warning goes to the status line."""
        if action not in ACTIONS:
            raise ValueError(f"The editor has no action {action!r}.")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                getattr(self, action)(**arguments)
            except (ValueError, TypeError) as refusal:
                self.views["status"] = {"text": f"{refusal} Nothing was changed.", "isRefusal": True}
            else:
                notes = dict.fromkeys(str(warning.message) for warning in caught)
                self.views["status"] = {"text": " ".join(notes), "isRefusal": False}

    def select(self, node: int) -> None:
        node = self.model._check_node(node)
        self._show(self._focus_on(self.history.current, address_of(self.model.tree_, node)))

    def move(self, to: str) -> None:
        """To the "parent", the first "child", or the "previous" or "next" node at the same depth."""
        tree, node = self.model.tree_, self._node
        if to == "parent" and node:
            self.select(int(tree.parent[node]))
        elif to == "child" and tree.n_children[node]:
            self.select(int(tree.first_child[node]))
        elif to in ("previous", "next"):
            neighbour = node + (1 if to == "next" else -1)
            if 0 <= neighbour < tree.node_count and tree.depth[neighbour] == tree.depth[node]:
                self.select(neighbour)

    def take(self, feature: int) -> None:
        """Split the node by a column's best split."""
        self._commit(self._after(self._split(self.model.schema_.names[feature], {})))

    def open(self, feature: int, as_it_is: bool = False) -> None:
        """Start a draft from a column's best split, or from the node's own."""
        focus = self._current
        best = None if as_it_is else next(own.stump for own in focus.candidates if own.feature == feature)
        measure = panels.Measure.at(focus.scene, self._node)
        draft = draft_for(self.rows.bench, focus.site, feature, measure, best)
        view: dict[str, Any] = draft.view() | {"name": focus.scene.name(feature), "measure": measure.name}
        self.draft = draft
        self.views["draft"] = view | {"feature": feature, "hasMissing": draft.has_missing}
        self.preview(view["shape"])

    def close(self) -> None:
        self.draft = None
        self.views |= {"draft": {}, "preview": {}}

    def preview(self, shape: dict[str, Any]) -> None:
        """What accepting the draft would give, or why it would be refused."""
        if self.draft is None:  # It was closed while this request was on its way.
            return
        view: dict[str, Any] = {"shape": shape}
        try:
            view["positions"] = self.draft.positions(shape)
            version = self._after(self._drafted(shape))
            scene = self.rows.scene_of(version.model)
        except (ValueError, TypeError) as refusal:
            view["refusal"] = str(refusal)
        else:
            view["branches"] = panels.branch_views(scene, self._node, self.draft.measure, self.rows.has_holdout)
            view["scores"] = panels.score_views(version.scores, self.history.current.scores)
        self.views["preview"] = view

    def accept(self, shape: dict[str, Any]) -> None:
        self._commit(self._after(self._drafted(shape)))

    def grow(self, levels: int | None = None) -> None:
        arguments = {"node": self._node} if levels is None else {"node": self._node, "levels": levels}
        version = self._after(Step("grown", arguments))
        if version.model.get_n_leaves() != self.model.get_n_leaves():  # Otherwise `grown` has said why not.
            self._commit(version)

    def prune(self) -> None:
        if not self.model.tree_.n_children[self._node]:
            raise ValueError(f"Node {self._node} is a leaf already.")
        self._commit(self._after(Step("pruned", {"nodes": self._node})))

    def slide(self, n_leaves: int) -> None:
        """Move along the pruning path of the tree as the last other edit left it."""
        unpruned = self.history.current.unpruned or self.history.current
        if n_leaves >= unpruned.model.get_n_leaves():
            self._commit(unpruned)
        else:
            self._commit(replace(self._after(Step("pruned", {"n_leaves": n_leaves}), unpruned), unpruned=unpruned))

    def name(self, text: str) -> None:
        name = text.strip() or None
        if name != self.model.segment_names_.get(self._node):
            self._commit(self._after(Step("with_names", {"names": {self._node: name}})))

    def undo(self) -> None:
        if self.history.previous is not None:
            self._return_to(self.history.previous, self.history.current.edited)

    def redo(self) -> None:
        if self.history.following is not None:
            self._return_to(self.history.following, self.history.following.edited)

    def code(self, is_shown: bool) -> None:
        self.views["source"] = {"text": self.script} if is_shown else {}

    @cached_property
    def _is_plain_fit(self) -> bool:
        return self.rows.is_plain_fit()

    @property
    def _current(self) -> Focus:
        assert self.focus is not None
        return self.focus

    @property
    def _node(self) -> int:
        return self._current.site.node

    @property
    def _address(self) -> Address:
        return address_of(self._current.site.tree, self._node)

    def _scores(self, model: Any) -> dict[str, float]:
        return scores_of(model, self.rows.judged, self.rows.target)

    def _split(self, column: Any, arguments: dict[str, Any]) -> Step:
        return Step("with_split", {"node": self._node, "feature": column, **arguments, "regrow": False})

    def _drafted(self, shape: dict[str, Any]) -> Step:
        if self.draft is None:
            raise ValueError("No split is being shaped.")
        return self._split(self.draft.column.name, self.draft.arguments(shape))

    def _after(self, step: Step, version: Version | None = None) -> Version:
        """The version that a step would make, by default from the current one."""
        version = version or self.history.current
        model = step.applied_to(version.model, self.rows.bench)
        return Version(model, (*version.steps, step), self._scores(model), self._address)

    def _commit(self, version: Version) -> None:
        focus = self._focus_on(version, self._address)
        self.history.add(version)
        self._show(focus)

    def _return_to(self, version: Version, address: Address) -> None:
        focus = self._focus_on(version, address)
        self.history.go_to(version)
        self._show(focus)

    def _focus_on(self, version: Version, address: Address) -> Focus:
        """Whatever the present focus has worked out, and still holds, is kept."""
        bench, model, old = self.rows.bench, version.model, self.focus
        tree = recoded(model.tree_, model.schema_, bench.data.features.schema)
        site = bench.site(tree, node_toward(tree, address))
        candidates = old.candidates if old and old.site.has_rows_of(site) else bench.candidates(site)
        scene = old.scene if old and old.version is version else self.rows.scene_of(model)
        unfolded = {node for own in self.unfolded | {address} for node in lineage(tree, node_toward(tree, own))}
        if old and old.scene is scene and _shows(old.drawing, site.node):
            drawing = old.drawing
        else:
            drawing = Drawing(scene, root=0, max_depth=None, max_nodes=1, theme="auto", unfolded=unfolded)
        return Focus(version, scene, drawing, site, candidates)

    def _show(self, focus: Focus) -> None:
        self.focus = focus
        self.unfolded.add(self._address)
        self.close()
        history, rows = self.history, self.rows
        path = Path((history.current.unpruned or history.current).model.tree_)
        self.views["picture"] = panels.picture_view(focus.drawing)
        self.views["summary"] = {
            "judgedOn": "Hold-out" if rows.has_holdout else "Training",
            "scores": panels.score_views(history.current.scores, history.previous.scores if history.previous else None),
            "nLeaves": self.model.get_n_leaves(),
            "sizes": np.union1d(path.n_leaves[path.steps], path.n_leaves[-1]).tolist(),
            "canUndo": history.previous is not None,
            "canRedo": history.following is not None,
        }
        self.views["node"] = panels.node_view(focus.scene, self._node, rows.has_holdout) | {
            "candidates": panels.candidate_views(focus.scene, rows.bench, focus.site, focus.candidates)
        }
        self.code(is_shown=bool(self.views["source"]))


def _shows(drawing: Drawing, node: int) -> bool:
    """Whether a node has a card of its own, with its children in view."""
    is_leaf = not drawing.scene.tree.n_children[node]
    return any(card.nodes == [node] and (card.is_open or is_leaf) for card in drawing.shown)
