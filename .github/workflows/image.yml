name: image

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  native:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        image:
          - tdengine/tdengine:3.3.6.13
          - tdengine/tsdb:3.3.8.8
          - tdengine/tsdb:3.4.1.13
    env:
      TDENGINE_IMAGE: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag bridge --target native --build-arg TDENGINE_IMAGE --build-arg EXTRAS=msk .
      - name: The client has the server's version
        run: |
          docker run --rm --read-only --tmpfs /tmp --entrypoint python bridge \
            -c 'from taos.cinterface import taos_get_client_info; print(taos_get_client_info())' |
            grep -F "${TDENGINE_IMAGE#*:}"

  chart:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag tmq-kafka-bridge:ci .
      - run: kind create cluster --wait 3m
      - run: kind load docker-image tmq-kafka-bridge:ci
      - name: Start the services
        run: |
          kubectl apply --filename .github/kind/services.yaml
          kubectl wait --for condition=Ready --timeout 10m pod/tdengine pod/kafka pod/redis
          kubectl exec tdengine -- taos -s "
            CREATE DATABASE power VGROUPS 2;
            CREATE STABLE power.meters (ts TIMESTAMP, volts INT) TAGS (room INT)"
      - name: Install the chart
        run: |
          kubectl create namespace bridge
          kubectl label namespace bridge pod-security.kubernetes.io/enforce=restricted
          helm install bridge helm/tmq-kafka-bridge --namespace bridge --values .github/kind/values.yaml --wait
      - name: Mirror through a rollout, and compare
        run: |
          bridge() { kubectl --namespace bridge "$@"; }
          write() {
            kubectl exec tdengine -- taos -s "INSERT INTO power.d$1 USING power.meters TAGS ($1) VALUES (NOW, 230)"
          }
          bridge exec deploy/bridge -- tmq-bridge check
          write 1
          bridge rollout restart deploy/bridge
          write 2
          bridge rollout status deploy/bridge --timeout 5m
          write 3
          bridge exec deploy/bridge -- tmq-bridge verify power
          # The shell `taos` exits with 0 even if a statement fails, so count the records too.
          kubectl exec kafka -- /opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server localhost:9092 \
            --topic power.meters --from-beginning --isolation-level read_committed --timeout-ms 20000 >records
          test "$(grep -c '"volts":230' records)" = 3
      - if: failure()
        run: |
          kubectl get pods --all-namespaces
          kubectl --namespace bridge logs deploy/bridge --all-pods
