name: Set up kubectl-lifecycle
description: Installs the kubectl-lifecycle plugins, and puts them on PATH for the steps that follow.

inputs:
  version:
    description: The version to install, or "latest". By default it is the version of this action.
    default: ""
  repository:
    description: The URL of the repository whose releases have the archives. By default it is that of this action.
    default: ""

runs:
  using: composite
  steps:
    - shell: bash
      # Inputs arrive as variables, so that none can become a command.
      env:
        WANTED: ${{ inputs.version }}
        MIRROR: ${{ inputs.repository }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
      run: |
        cd "$GITHUB_ACTION_PATH"
        source scripts/release.sh
        directory=$RUNNER_TEMP/kubectl-lifecycle
        PATH=$directory:$PATH sh install.sh --version "${WANTED:-$VERSION}" --dir "$directory" \
          --repository "${MIRROR:-$GITHUB_SERVER_URL/${ACTION_REPOSITORY:-$GITHUB_REPOSITORY}}"
        echo "$directory" >>"$GITHUB_PATH"
