"""How well a calibrated bank describes its responses, and the HTML report on that."""
