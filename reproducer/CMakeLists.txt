hangtrap_layer(reproducer reports analysis)
reduce_optimization(reproducer)
