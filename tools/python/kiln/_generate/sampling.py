"""Chooses tokens as a generation_config.json asks."""

from typing import Any

import numpy as np

import kiln

# The values that change nothing. Another is refused.
IDLE = {
    "num_beams": 1,
    "typical_p": 1,
    "min_p": 0,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "penalty_alpha": 0,
    "bad_words_ids": [],
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
    "sequence_bias": [],
    "stop_strings": [],
}


class Sampler:
    def __init__(
        self, settings: dict[str, Any], temperature: float | None, seed: int | None
    ) -> None:
        given = {key: value for key, value in settings.items() if value is not None}
        for key, idle in IDLE.items():
            if given.get(key, idle) != idle:
                raise kiln.UnsupportedError(
                    f"generation_config.json sets '{key}', which Kiln cannot apply"
                )
        if temperature is None:
            temperature = given.get("temperature", 1.0) if given.get("do_sample") else 0
        self.temperature = temperature
        self.top_k: int = settings.get("top_k", 50) or 0
        self.top_p: float = given.get("top_p", 1.0)
        self.penalty: float = given.get("repetition_penalty", 1.0)
        self.random = np.random.default_rng(seed)

    def next_token(self, decoder: kiln.Decoder, tokens: list[int]) -> int:
        """Feeds those of `tokens` that the decoder has not seen."""
        likeliest = decoder.feed(tokens[decoder.length :])
        if not self.temperature and self.penalty == 1:
            return likeliest
        logits = decoder.logits()
        seen = logits[tokens]
        logits[tokens] = np.where(seen < 0, seen * self.penalty, seen / self.penalty)
        if not self.temperature:
            return int(logits.argmax())
        count = min(self.top_k or len(logits), len(logits))
        ids = np.argpartition(-logits, count - 1)[:count]
        ids = ids[np.argsort(-logits[ids])]
        weights = np.exp((logits[ids] - logits[ids[0]]).astype(np.float64) / self.temperature)
        weights = weights[: np.searchsorted(weights.cumsum(), self.top_p * weights.sum()) + 1]
        return int(ids[self.random.choice(len(weights), p=weights / weights.sum())])
