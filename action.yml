name: tfshim
description: Runs Terraform, OpenTofu or a script under tfshim, and keeps the report and the timeline.

inputs:
  command:
    description: >-
      What to trace, such as `terraform apply -auto-approve`. Quotes group words, and nothing is expanded, so put a
      pipeline or several commands in a script.
    required: true
  options:
    description: Options of `tfshim run`, such as `--fast --long-call 2m`.
    default: ""
  working-directory:
    description: Where the command starts.
    default: .
  artifact-name:
    description: >-
      The name of the artifact with the page and the JSON report. It is `tfshim-JOB` by default, and `tfshim-JOB-INDEX`
      in a matrix. If the name is taken, the run's id is added to it.
    default: tfshim-${{ github.job }}${{ strategy.job-total > 1 && format('-{0}', strategy.job-index) || '' }}
  binary:
    description: >-
      A tfshim that is already on the runner. Without it, a tag of this action gets its release, and any other ref is
      built from source.
    default: ""

outputs:
  report:
    description: The path of the JSON report, which `tfshim diff` takes.
    value: ${{ steps.report.outputs.json }}
  page:
    description: The path of the HTML page.
    value: ${{ steps.report.outputs.page }}

# Each input reaches its script as a variable, and none as a part of a command line.
runs:
  using: composite
  steps:
    - name: Install tfshim
      shell: bash
      env:
        BINARY: ${{ inputs.binary }}
        REPOSITORY: ${{ github.action_repository }}
        REF: ${{ github.action_ref }}
      run: bash "$GITHUB_ACTION_PATH/.github/action/install.sh"
    - name: Run the command
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TRACED_COMMAND: ${{ inputs.command }}
        TRACED_OPTIONS: ${{ inputs.options }}
      # The runner cancels a step by signalling its first process, so that must be tfshim.
      run: exec bash "$GITHUB_ACTION_PATH/.github/action/run.sh"
    - name: Write the reports
      id: report
      if: always() && steps.run.outputs.home != ''
      shell: bash
      env:
        TFSHIM_HOME: ${{ steps.run.outputs.home }}
        EARLIER_RUN: ${{ steps.run.outputs.earlier }}
      run: bash "$GITHUB_ACTION_PATH/.github/action/report.sh"
    # An upload that fails must not fail a job whose command succeeded.
    - name: Keep the page
      id: upload
      if: always() && steps.report.outputs.folder != ''
      continue-on-error: true
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.report.outputs.folder }}
    - name: Keep the page under a name of its own
      if: always() && steps.upload.outcome == 'failure'
      continue-on-error: true
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact-name }}-${{ steps.report.outputs.run }}
        path: ${{ steps.report.outputs.folder }}
