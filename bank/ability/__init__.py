"""An examinee's ability: its posterior, its point estimates, and the population that it comes from."""
