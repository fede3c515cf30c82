- insert:
    - id: pbot
      name: pbot/dsh
