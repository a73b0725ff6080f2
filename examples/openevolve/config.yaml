# Add your model under `llm`.
max_iterations: 50
max_code_length: 40000
prompt:
  system_message: >-
    You make a compute kernel faster. It must give the reference's answer on all inputs,
    and do its work in code of its own. Read the judge's feedback before each change.
  include_artifacts: true
evaluator:
  cascade_evaluation: false
  # Room for a build. Assay ends a kernel that hangs long before this.
  timeout: 900
  max_retries: 1
  parallel_evaluations: 2
