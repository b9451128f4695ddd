"""Marginal maximum likelihood on a whole set of responses. Begin at `calibrate`.

`inputs` and `sample` hold the data, `families` states each model's parameters, `mml` fits them, and `auto` chooses
among the fits. `estimates`, `verdicts` and `pairs` turn the chosen fit into a bank, and `item_fit` and `report`
describe it.
"""
