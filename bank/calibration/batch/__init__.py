"""Marginal maximum likelihood on a whole set of responses. Begin at `calibrate`.

`inputs` and `sample` hold the data, and `partial_credit` counts each item's categories. For each scale, `one_scale`
takes the models in `families`, fits them by `mml`, and lets `auto` choose. `estimates`, `verdicts` and `pairs` turn the
chosen fit into items. `correlations` relates the scales, and `diagnostics` checks and reports the fit.
"""
