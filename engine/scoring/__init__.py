"""`score`, `review` and `dif`: responses judged afterwards, by a live test's rules. Live scoring is in `cat`."""
