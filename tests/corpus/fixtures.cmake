# Each hang test stores its signature. CTest runs the comparison after the last selected one, even if some failed.
set(hang_tests ${hangtrap-tests_TESTS})
list(FILTER hang_tests INCLUDE REGEX "^corpus: .* hangs$")
if(hang_tests)
  set_tests_properties(${hang_tests} PROPERTIES FIXTURES_REQUIRED "kernels;corpus_signatures")
  set_tests_properties("corpus: different hangs have different signatures" PROPERTIES FIXTURES_CLEANUP corpus_signatures)
endif()

# Each of these imports PyTorch twelve times. COST starts them first, and PROCESSORS limits the load beside them.
list(FILTER hang_tests INCLUDE REGEX "pytorch")
if(hang_tests)
  set_tests_properties(${hang_tests} PROPERTIES COST 100 PROCESSORS 3)
endif()
