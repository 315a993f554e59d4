// Compiles Boost.JSON once, so that no Boost.JSON library has to be linked.
#include <boost/json/src.hpp>
