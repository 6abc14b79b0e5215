settings:
  timezone: UTC
  email:
    from: app@example.com
    # Mail is written to .treadle/outbox/. To send it, put TREADLE_SMTP_URL in a file named .env.
    server: outbox
