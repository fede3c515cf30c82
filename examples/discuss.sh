#!/bin/sh
# A team of three works through one question, in a throwaway workspace. Usage: discuss.sh [PATH-TO-PBOT]
set -eu
pbot=${1:-pbot}
workspace=$(mktemp -d)
trap 'rm -rf "$workspace"' EXIT
# Ctrl-C is pbot's to handle; the workspace is removed once it has.
trap : INT

status=$("$pbot" -C "$workspace" status)
set --
case $status in *"none configured"*)
    set -- --model "script/$(dirname "$0")/discussion.script.json"
    cat >&2 <<'TEXT'
No model is configured, so these answers are scripted. For real ones:

  export DEEPSEEK_API_KEY=...   # or OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY

TEXT
    ;;
esac

"$pbot" -C "$workspace" "$@" discuss \
    "Should a small team keep its job queue in Postgres or move to a message broker? Answer in under 120 words." \
    --member "Architect=Propose the simplest design that will last" \
    --member "Skeptic=Find what the others have missed" \
    --member "Operator=Speak for whoever runs it at night" \
    --tools pbot_team_message
