# What Redis gives a script, for the linter.
base: lua51
globals:
  redis.call:
    args:
      - type: string
      - type: "..."
        required: false
  redis.pcall:
    args:
      - type: string
      - type: "..."
  redis.sha1hex:
    args:
      - type: string
  cjson.decode:
    args:
      - type: string
  cjson.encode:
    args:
      - type: any
  error:
    args:
      - type: any
