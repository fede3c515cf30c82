- insert:
    - id: pbot
      name: pbot/dsh
    # pi as the agent loop of every session.
    - id: pbot-pi-loop
      name: pbot/dsh-pi-loop
      disabled: true
    # pi for one-off tasks, and the tool that delegates to it.
    - id: pbot-pi-subagent
      name: pbot/dsh-pi-subagent
      disabled: true
    - id: pbot-pi-subagent-tool
      name: "@deepseek-ai/dsh-tool-subagent"
      disabled: true
      config: { provider: pi, toolName: subagent_pi, maxDepth: provider-managed }
