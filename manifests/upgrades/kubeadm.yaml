# An example: upgrades a kubeadm cluster whose packages come from pkgs.k8s.io by apt, the control plane first.
# Set the version in both places, and apply the file. It needs manifests/repair/.
# Back up etcd first, and go one minor version at a time.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: upgrade-kubeadm
  namespace: draino-repair
spec:
  suspend: true
  schedule: "@yearly"  # Required, and never used.
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          hostNetwork: true
          hostPID: true
          containers:
            - name: upgrade
              image: busybox:1.37
              securityContext: {privileged: true}
              command:
                - nsenter
                - -t1
                - -m
                - -u
                - -i
                - --
                - /bin/sh
                - -ec
                - |
                  export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive
                  if ! printf %s "$ROLL_REVISION" | grep -Eqx 'v[0-9]+\.[0-9]+\.[0-9]+'; then
                    echo "The roll's revision must be a version, such as v1.35.2" >&2
                    exit 1
                  fi
                  install() {
                    apt-get install -y --allow-change-held-packages -o DPkg::Lock::Timeout=300 \
                      -o Dpkg::Options::=--force-confold "$1=${ROLL_REVISION#v}-*"
                    apt-mark hold "$1"
                  }
                  # Each minor version has a repository of its own.
                  sed -i "s|/stable:/v[0-9.]*/|/stable:/${ROLL_REVISION%.*}/|" /etc/apt/sources.list.d/kubernetes.list
                  apt-get update
                  install kubeadm

                  action=node
                  if [ -e /etc/kubernetes/manifests/kube-apiserver.yaml ]; then
                    # Only the first control-plane node upgrades the cluster.
                    cluster=$(kubectl --kubeconfig=/etc/kubernetes/admin.conf -n kube-system \
                      get configmap kubeadm-config -o 'jsonpath={.data.ClusterConfiguration}')
                    echo "$cluster" | grep -Fqx "kubernetesVersion: $ROLL_REVISION" || action="apply --yes $ROLL_REVISION"
                  fi
                  kubeadm upgrade $action

                  install kubectl
                  install kubelet
                  systemctl daemon-reload
                  systemctl restart kubelet
---
apiVersion: draino.dev/v1alpha1
kind: NodeRoll
metadata:
  name: kubernetes
spec:
  nodeSelector: {}
  revision: v1.35.2
  expect: {kubeletVersion: v1.35.2}
  until: Repaired
  steps: [{name: upgrade, cronJob: upgrade-kubeadm, runOn: Node, timeout: 20m}]
  stages:
    - name: control-plane
      nodeSelector: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}
    - {name: canary, count: 1, soak: 30m}
    - {name: workers, maxUnavailable: 10%}
