"""Which nodes get a card, and where each card goes. The root is on the left."""

import heapq
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

import numpy as np

from treejit.tree.flat import Tree, spans

WIDTH, ACROSS, BETWEEN = 168, 56, 9  # A card's width, and the gaps beside and below it.
TAG_ROOM = 104  # To the right of a card that shows no children.
MOST_BRANCHES = 12  # Beyond these, the lightest branches are folded into one card.
OPENING_DEPTH, OPENING_TIPS = 4, 20


@dataclass(eq=False)
class Card:
    nodes: list[int]  # One, or the branches that are folded together.
    parent: "Card | None" = None
    children: list["Card"] = field(default_factory=list)
    is_open: bool = False
    heights: tuple[int, int] = (0, 0)  # Folded and unfolded.
    x: int = 0
    y: float = 0.0  # Of its middle.

    @property
    def node(self) -> int:
        return self.nodes[0]

    @property
    def height(self) -> int:
        return self.heights[self.is_open]

    @property
    def is_bundle(self) -> bool:
        return len(self.nodes) > 1


def choose_cards(
    tree: Tree,
    root: int,
    path: Mapping[int, float],
    max_depth: int | None,
    max_nodes: int,
    unfolded: Set[int],
    notable: Sequence[int],
) -> list[Card]:
    """Parents first: the cards that show at first, the ways to the `notable` leaves, and then the heaviest of the rest,
    up to `max_nodes` in all.

    Cards that hold one of the nodes in `unfolded` are open at any depth.
    """
    cards = [Card([root])]
    urgency: dict[int, int] = {}  # By node: the place of the first notable leaf below it.
    for place, node in enumerate(notable):
        while node >= root and node not in urgency:
            urgency[node] = place
            node = int(tree.parent[node])

    def urgency_of(nodes: list[int]) -> int:
        return min(urgency.get(node, len(notable)) for node in nodes)

    def branches(card: Card) -> list[int]:
        return card.nodes if card.is_bundle else list(tree.children_of(card.node))

    def add_children(card: Card) -> None:
        nodes, rest = branches(card), []
        if len(nodes) > MOST_BRANCHES:
            # A split shows its heaviest branches. Among the folded rest, those with notable leaves come first.
            nodes = sorted(nodes, key=lambda n: (n not in path, card.is_bundle and urgency_of([n]), -tree.weight[n]))
            nodes, rest = sorted(nodes[: MOST_BRANCHES - 1]), [sorted(nodes[MOST_BRANCHES - 1 :])]
        card.children = [Card(group, card) for group in [[node] for node in nodes] + rest]
        cards.extend(card.children)

    n_levels = _opening_depth(tree, root) if max_depth is None else max_depth
    for card in cards:  # The list grows as cards open.
        if not unfolded.isdisjoint(card.nodes) and branches(card):
            card.is_open = True
            add_children(card)
        if card.is_open or card.is_bundle or not tree.n_children[card.node]:
            continue
        # The row's path opens too, but a row that C4.5 has divided could reach every node.
        share = path.get(card.node, 0)
        if tree.depth[card.node] - tree.depth[root] < n_levels or share == 1 or (share and len(cards) < max_nodes):
            card.is_open = True
            add_children(card)

    waiting: list[tuple[int, bool, float, int]] = []
    n_shown, n_queued = len(cards), 0
    while True:
        for place, card in enumerate(cards[n_queued:], n_queued):
            if not card.is_open and branches(card):  # Whatever shows at first should unfold, however light.
                weight = sum(tree.weight[node] for node in card.nodes)
                heapq.heappush(waiting, (urgency_of(card.nodes), place >= n_shown, -weight, place))
        n_queued = len(cards)
        if not waiting:
            return cards
        card = cards[heapq.heappop(waiting)[-1]]
        if len(cards) + min(len(branches(card)), MOST_BRANCHES) <= max_nodes:
            add_children(card)


def _opening_depth(tree: Tree, root: int) -> int:
    """As many levels as are easy to read, and one more if that finishes the tree."""
    level, n_tips = np.array([root]), 1
    for depth in range(OPENING_DEPTH + 1):
        n_children = tree.n_children[level]
        n_tips += np.clip(n_children - 1, 0, MOST_BRANCHES - 1).sum()
        if depth and n_tips > OPENING_TIPS:
            return depth
        level = spans(tree.first_child[level], n_children)
    return OPENING_DEPTH + (not tree.n_children[level].any())


def place_cards(cards: list[Card]) -> tuple[list[Card], int, int]:
    """The cards that show, now placed, and their width and height. `place` in picture.js does the same after a click.

    Each subtree has a band of its own, and a card is level with the middle of its children if the band allows.
    """
    shown = cards[:1]
    for card in shown:
        shown += card.children if card.is_open else []
    band: dict[Card, float] = {}
    drop: dict[Card, float] = {}  # From the top of the band to the middle of the card.
    for card in reversed(shown):
        below, middle = 0.0, 0.0
        if card.is_open:
            first, last = card.children[0], card.children[-1]
            below = sum(band[child] + BETWEEN for child in card.children) - BETWEEN
            middle = (drop[first] + below - band[last] + drop[last]) / 2
        band[card] = max(below, card.height)
        drop[card] = float(np.clip(middle, card.height / 2, band[card] - card.height / 2))
    shown[0].y = drop[shown[0]]
    for card in shown:
        top = card.y - drop[card]
        for child in card.children if card.is_open else []:
            child.x, child.y = card.x + WIDTH + ACROSS, top + drop[child]
            top += band[child] + BETWEEN
    return shown, max(card.x for card in shown) + WIDTH + TAG_ROOM, round(band[shown[0]])
