"""The comparer's network. It aligns the commitment with the reply, and reads their clauses in order."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad, relu

from rag_engine.llm.clauses import MARKS
from rag_engine.policy.comparison import TRAITS

PADDING = -1
"""The clause of a token, and the text of a clause, that only fills a batch."""
STATE = 160
"""How many principal components are kept of each half of a token's state."""
ROLES = ("concede", "agree", "courtesy", "firm", "neither", "refuse", "grant", "support", "yes", "no")
_RANKS = (12, 24, 48)
"""One for each member. Where the members disagree, the comparer is unsure."""
_SHIFT = 0.7
_BLIND = 0.12
"""The share of rows that a member must judge by shared words and roles alone."""
_TOKEN = 48
_WIDTH = 80
_HEADS = 4
_LAYERS = 2
_PLACES = 12
_FLAGS = MARKS + 7
_FAR = -1e4


class _Evidence(NamedTuple):
    """What every member starts from."""

    states: Tensor
    flags: Tensor
    token_likes: Tensor
    member: Tensor
    share: Tensor
    places: Tensor
    likeness: Tensor
    clause_likes: Tensor
    relations: Tensor
    roles: Tensor


class ComparerNetwork(nn.Module):
    """Gives each member's logits for keeps, gives way, neither, and each trait.

    Two more outputs only speed up learning: each clause's role, and whether each of the two texts says yes.
    """

    def __init__(self) -> None:
        super().__init__()
        self.role = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * STATE, 128), nn.GELU(), nn.Linear(128, len(ROLES) + 1))
        self.clause_traits = nn.Sequential(nn.Dropout(0.3), nn.Linear(2 * STATE, 128), nn.GELU())
        self.traits = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * 128, len(TRAITS)))
        self.members = nn.ModuleList(map(_Member, _RANKS))

    def forward(self, states: Tensor, marks: Tensor, clause_of: Tensor, places: Tensor) -> tuple[Tensor, ...]:
        parts = places[..., 0]
        member = (clause_of[:, None] == torch.arange(parts.shape[1])[:, None]).float()
        share = member / member.sum(2, keepdim=True).clamp(min=1)
        token_parts = parts.gather(1, clause_of.clamp(min=0)).masked_fill(clause_of == PADDING, PADDING)

        cosines = _cosines(states[..., :STATE])
        token_likes, worded = _align(cosines, token_parts)
        particular, echoed, unasked = marks[..., :2].amax(-1), marks[..., 3], 1 - marks[..., 6]
        news = torch.stack([echoed, 1 - echoed, (1 - echoed) * particular], -1) * unasked[..., None]
        flags = torch.cat([marks, news, worded, _align(_cosines(states[..., STATE:]), token_parts)[1]], -1)

        whole = share @ states
        alike = _cosines(whole[..., STATE:])
        clause_likes, meant = _align(alike, parts)
        covered = _coverage(cosines, member, (1 - worded[..., 1]).square() * (0.1 + unasked))
        matches = [meant, _align(covered, parts)[1], _align(covered.transpose(1, 2), parts)[1]]
        likeness = torch.cat([*matches, share @ flags, (member @ flags).clamp(max=2) / 2], -1)
        relations = torch.stack([*_neighbours(places), alike, covered, covered.transpose(1, 2)], -1)
        roles = self.role(whole)

        evidence = _Evidence(
            states, flags, token_likes, member, share, places, likeness, clause_likes, relations, roles.softmax(-1)
        )
        logits, yes = zip(*(each(evidence) for each in self.members), strict=True)
        said, found = (parts == 2)[..., None], self.clause_traits(whole)
        manner = torch.cat(
            [(found * said).sum(1) / said.sum(1).clamp(min=1), (found + ~said * _FAR).amax(1).clamp(min=-1)], -1
        )
        return torch.stack(logits) + pad(self.traits(manner), (3, 0)), roles, torch.stack(yes)


class _Member(nn.Module):
    """It sees `rank` numbers of each token's state. With all of them, it would learn the rows' subjects by heart."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.content = nn.Linear(2 * STATE, rank, bias=False)
        self.token = nn.Sequential(
            nn.Linear(2 * rank + _FLAGS, _TOKEN), nn.GELU(), nn.Linear(_TOKEN, _TOKEN), nn.ReLU()
        )
        self.clause = nn.Linear(2 * _TOKEN + 3 * rank + 2 * _FLAGS + 6 + len(ROLES) + 1, _WIDTH)
        self.places = nn.ModuleList(nn.Embedding(_PLACES, _WIDTH) for _ in range(3))
        for table in self.places.parameters():
            nn.init.normal_(table, std=0.3)
        self.layers = nn.ModuleList(_ClauseLayer() for _ in range(_LAYERS))
        self.norm = nn.LayerNorm(_WIDTH)
        self.salience = nn.Linear(_WIDTH, 1)
        self.says_yes = nn.Linear(_WIDTH, 1)
        self.verdict = nn.Sequential(nn.Linear(4 * _WIDTH + len(ROLES) + 4, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, 3))
        self.manner = nn.Linear(_WIDTH + len(ROLES) + 1, len(TRAITS))

    def forward(self, seen: _Evidence) -> tuple[Tensor, Tensor]:
        parts, content = seen.places[..., 0], self.content(seen.states)
        if self.training:
            # A shift of a whole row hides its subject, and leaves the differences between its texts.
            content = content + self.content(_SHIFT * torch.randn_like(seen.states[:, :1]))
            content = content * (torch.rand_like(content[:, :1, :1]) > _BLIND)
        tokens = self.token(torch.cat([content, content - seen.token_likes @ content, 4 * seen.flags - 2], -1))
        means = seen.share @ content
        change = means - seen.clause_likes @ means
        pooled = [seen.share @ tokens, (seen.member @ tokens.square()).log1p(), means, change, change.abs()]
        clauses = self.clause(torch.cat([*pooled, 4 * seen.likeness - 2, 4 * seen.roles], -1))
        for column, table in enumerate(self.places):
            clauses = clauses + table(seen.places[..., column].clamp(0, _PLACES - 1))
        for layer in self.layers:
            clauses = layer(clauses, seen.relations, (parts == PADDING)[:, None, None] * _FAR)
        clauses = self.norm(clauses)

        held, said = (self._gist(clauses, parts == part) for part in (1, 2))
        yes = torch.cat([self.says_yes(held), self.says_yes(said)], -1)
        leans, roles = yes.tanh(), 4 * (seen.roles * (parts == 2)[..., None]).amax(1)
        both = torch.cat([held, said, held * said, held - said, roles, leans, 4 * leans[:, :1] * leans[:, 1:]], -1)
        return torch.cat([self.verdict(both), self.manner(torch.cat([said, roles], -1))], -1), yes

    def _gist(self, clauses: Tensor, inside: Tensor) -> Tensor:
        weights = (self.salience(clauses)[..., 0] + ~inside * _FAR).softmax(-1) * inside
        return (weights[..., None] * clauses).sum(1)


class _ClauseLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH))
        self.bias = nn.Linear(7, _HEADS)
        self.merge = nn.Linear(_WIDTH, _WIDTH)
        self.think = nn.Sequential(
            nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 2 * _WIDTH), nn.GELU(), nn.Linear(2 * _WIDTH, _WIDTH)
        )

    def forward(self, clauses: Tensor, relations: Tensor, mask: Tensor) -> Tensor:
        rows, length, _ = clauses.shape
        query, key, value = self.attend(clauses).reshape(rows, length, 3, _HEADS, -1).permute(2, 0, 3, 1, 4)
        scores = query @ key.transpose(2, 3) / (_WIDTH / _HEADS) ** 0.5
        weights = (scores + 4 * self.bias(relations).permute(0, 3, 1, 2) + mask).softmax(-1)
        clauses = clauses + self.merge((weights @ value).transpose(1, 2).reshape(rows, length, _WIDTH))
        return clauses + self.think(clauses)


def _cosines(vectors: Tensor) -> Tensor:
    unit = normalize(vectors, dim=-1)
    return unit @ unit.transpose(1, 2)


def _align(cosines: Tensor, parts: Tensor) -> tuple[Tensor, Tensor]:
    """Weights on each item's likes in the opposite text, and its best match there and in the question."""
    own, other = parts[:, :, None], parts[:, None, :]
    opposite, asked = (own + other == 3), (other == 0) & (own != 0)
    weights = (20 * cosines + ~opposite * _FAR).softmax(-1) * opposite
    return weights, torch.stack([(cosines * opposite).amax(-1), (cosines * asked).amax(-1)], -1)


def _coverage(cosines: Tensor, member: Tensor, importance: Tensor) -> Tensor:
    """For each pair of clauses, how much of what the first adds to the question is in the second."""
    found = (relu(2 * cosines - 0.6).square() @ member.transpose(1, 2)).clamp(max=1)
    weights = member * importance[:, None]
    return weights @ found / (weights.sum(2, keepdim=True) + 0.01)


def _neighbours(places: Tensor) -> list[Tensor]:
    """For each pair of clauses: one text, one sentence, next after, next before."""
    same = places[:, :, None] == places[:, None, :]
    order = torch.arange(places.shape[1])
    text, step = same[..., 0], order[:, None] - order
    flags = [text, text & same[..., 1], text & (step == 1), text & (step == -1)]
    return [flag.float() for flag in flags]
