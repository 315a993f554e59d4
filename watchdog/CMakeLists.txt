hangtrap_layer(watchdog analysis)
