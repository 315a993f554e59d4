# These tests mostly wait. COST starts them first, so that they do not delay the end of a parallel run.
set_tests_properties(
  "reproducer: builds on two devices hang at the same location, and shrink to one"
  "slurm: a step that cannot be captured is not terminated at the normal hang timeout"
  "stuck: an unkillable run stops the campaign, unless the plan has a recover command"
  PROPERTIES COST 100)
