# Deployments for a Prefect server that you already run. docs/service.md has the commands.
# FACEFLOW_EXPERIMENT and FACEFLOW_OUT are read when you deploy. They become parameters, so keep secrets out of them.
name: faceflow

deployments:
  - name: nightly
    entrypoint: flows/nightly.py:nightly
    parameters:
      experiment: "{{ $FACEFLOW_EXPERIMENT }}"
      out: "{{ $FACEFLOW_OUT }}"
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    work_pool: {name: faceflow}

  - name: sweep
    entrypoint: flows/sweep.py:sweep
    parameters:
      experiment: "{{ $FACEFLOW_EXPERIMENT }}"
      out: "{{ $FACEFLOW_OUT }}-sweep"
      settings:
        perturbation.points: [1, 5, 13, 25, 41]
    concurrency_limit: {limit: 1, collision_strategy: ENQUEUE}
    work_pool: {name: faceflow}
