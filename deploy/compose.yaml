# PICTURES=/path/to/pictures docker compose -f deploy/compose.yaml up -d cpu    (or: gpu)
x-station: &station
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 1m
  tmpfs: [/tmp]
  ports: ["127.0.0.1:8765:8765"]
  environment:
    TZ: ${TZ:-UTC}
  env_file:
    - {path: camtrap.env, required: false}
  volumes:
    - ${PICTURES:?set PICTURES to the folder of cameras}:/pictures:ro,rslave
    - ${SETTINGS:-../camtrap.toml}:/etc/camtrap.toml:ro
    - data:/data
  logging:
    driver: local

services:
  cpu:
    <<: *station
    profiles: [cpu]
    build: {context: .., dockerfile: deploy/Dockerfile}

  gpu:
    <<: *station
    profiles: [gpu]
    build: {context: .., dockerfile: deploy/Dockerfile, args: {HARDWARE: cuda}}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

volumes:
  data:
