# yaml-language-server: $schema=../lakehouse.schema.json
# JupyterLab, whose notebooks have the stack's variables and Trino's Python client. To get its address:
#   lakehouse up && lakehouse exec -- sh -c 'echo "$JUPYTER_URL/?token=$JUPYTER_TOKEN"'
version: 1
name: jupyter-example
cluster: { target: local }

services:
  jupyter:
    packages: [jupyterlab, "pypi:trino"]
    template: jupyter.yaml.j2
    listeners:
      http: { port: 8888, scheme: http, variable: JUPYTER_URL, host: jupyter }
    needs: [sql]
    secrets: [token] # as JUPYTER_TOKEN
    storage: 5Gi
    memory: 512Mi
