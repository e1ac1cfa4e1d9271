"""The reader's head: a small transformer over the states of a message's tokens, beside the gist of the exchange."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rag_engine.llm.reader_input import EXCHANGE_FACTS, STATE_FACTS, TOKEN_FACTS, WIDTH
from rag_engine.policy.sd.scores import ANSWER_LABELS, LABELS

_STATE = 2 * WIDTH
_NARROW, _WIDE, _ATTENTION_HEADS, _LAYERS, _GISTS = 128, 320, 4, 2, 3
_STATE_DROPOUT, _GIST_DROPOUT, _DROPOUT = 0.25, 0.45, 0.2
_NOISE = 0.25


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(_NARROW), nn.Linear(_NARROW, 3 * _NARROW))
        self.mix = nn.Linear(_NARROW, _NARROW)
        self.feed = nn.Sequential(
            nn.LayerNorm(_NARROW), nn.Linear(_NARROW, 2 * _NARROW), nn.GELU(), nn.Linear(2 * _NARROW, _NARROW)
        )

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        rows, length, _ = hidden.shape
        query, key, value = self.attend(hidden).reshape(rows, length, 3, _ATTENTION_HEADS, -1).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
        hidden = hidden + self.mix(attended.transpose(1, 2).reshape(rows, length, _NARROW))
        return hidden + self.feed(hidden)


class ReaderHead(nn.Module):
    """Takes a batch of `ReaderWindow`s. Gives logits for each sentence, for each token, and for the last answer."""

    def __init__(self, mean: Tensor, deviation: Tensor) -> None:
        """The mean and the deviation are those of the states."""
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("scale", 1 / deviation)
        self.token = nn.Linear(_STATE, _NARROW)
        self.token_facts = nn.Linear(TOKEN_FACTS, _NARROW)
        self.exchange = nn.Linear(_GISTS * _STATE, _NARROW)
        self.answer_facts = nn.Linear(EXCHANGE_FACTS - STATE_FACTS, _NARROW)
        self.answer = nn.Linear(_NARROW, len(ANSWER_LABELS))
        self.situation = nn.Linear(_NARROW + EXCHANGE_FACTS, _NARROW)
        self.gist_marks = nn.Parameter(torch.randn(_GISTS, _NARROW) * 0.5)
        self.same_sentence = nn.Parameter(torch.tensor([0.0, 0.0, 3.0, 3.0]))
        self.blocks = nn.ModuleList(_Block() for _ in range(_LAYERS))
        self.norm = nn.LayerNorm(_NARROW)
        self.marks = nn.Linear(_NARROW, 2)
        self.salience = nn.Linear(_NARROW, _NARROW)
        self.from_tokens = nn.Linear(_NARROW, _WIDE)
        self.from_meaning = nn.Linear(_STATE, _WIDE)
        self.from_window = nn.Linear(2 * _NARROW + 1, _WIDE)
        self.labels = nn.Linear(_WIDE, len(LABELS))
        nn.init.constant_(self.labels.bias, -3)

    def forward(
        self, states: Tensor, token_facts: Tensor, sentences: Tensor, gists: Tensor, exchange_facts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        states = self._thinned((states - self.mean) * self.scale, _STATE_DROPOUT)
        gists = self._thinned((gists - self.mean) * self.scale * (gists != 0), _GIST_DROPOUT)
        exchange = functional.gelu(self.exchange(gists.flatten(1)) + self.answer_facts(exchange_facts[:, STATE_FACTS:]))
        exchange = functional.dropout(exchange, _DROPOUT, self.training)
        situation = self.situation(torch.cat([exchange, 2 * exchange_facts], 1))[:, None]
        tokens = self.token(states) + self.token_facts(3 * token_facts)
        hidden = torch.cat([situation, self.token(gists) + self.gist_marks, tokens], 1)

        before = 1 + _GISTS
        membership = torch.cat([torch.zeros_like(sentences[:, :1]).expand(-1, before, -1), sentences], 1)
        present = torch.cat([torch.ones_like(hidden[:, :before, 0]), sentences.sum(2)], 1)
        together = (membership @ membership.transpose(1, 2))[:, None] * self.same_sentence[:, None, None]
        mask = together + (present[:, None, None] - 1) * 1e4
        for block in self.blocks:
            hidden = block(hidden, mask)
        hidden = self.norm(hidden)
        situation, hidden = hidden[:, 0], hidden[:, before:]

        by_sentence = sentences.transpose(1, 2)
        sizes = by_sentence.sum(2, keepdim=True)
        salience = self.salience(hidden).clamp(-8, 8).exp()
        pooled = (by_sentence @ (salience * hidden)) / (by_sentence @ salience + 1e-6)
        size = sizes.sum(1)
        window = torch.cat([(pooled * sizes).sum(1) / size, situation, size.log() - 3], 1)
        meaning = by_sentence @ states / sizes.clamp(min=1)
        wide = functional.gelu(
            self.from_tokens(pooled) + self.from_meaning(meaning) + self.from_window(window)[:, None]
        )
        return self.labels(functional.dropout(wide, _DROPOUT, self.training)), self.marks(hidden), self.answer(exchange)

    def _thinned(self, states: Tensor, share: float) -> Tensor:
        """Dropout and noise that all of a row's tokens share, which is far cheaper than drawing them for each."""
        if not self.training:
            return states
        ones = torch.ones_like(states[:, :1])
        return torch.addcmul(_NOISE * torch.randn_like(ones), states, functional.dropout(ones, share))
