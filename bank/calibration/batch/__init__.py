"""Marginal maximum likelihood on a whole set of responses. Begin at `calibrate`.

`inputs` and `sample` hold the data, and `partial_credit` counts each item's categories. For each scale, `one_scale`
takes the models in `families`, fits them by `mml`, and lets `auto` choose. `estimates` turns the chosen fit into items,
which `screening` judges. `correlations` relates the scales, and `diagnostics` checks and reports the fit.
`filtering` forecasts answers for `auto` and `screening`.
"""
