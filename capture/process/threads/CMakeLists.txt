# A separate target, since the supervisor links nothing else of capture/.
hangtrap_layer(threads os)
