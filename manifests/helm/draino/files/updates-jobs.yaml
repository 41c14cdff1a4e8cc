# Written by `make generate`, from updates.sh and ../repair/examples/reboot.yaml.
# These pods are root on their node. Each holds the script itself, so that a change to it gets a canary.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: download-updates
  namespace: draino-repair
spec:
  suspend: true
  schedule: "@yearly"  # Required, and never used.
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          hostNetwork: true
          hostPID: true
          nodeSelector: {kubernetes.io/os: linux}
          containers:
            - name: download
              image: busybox:1.37
              securityContext: {privileged: true}
              command:
                - sh
                - -ec
                - |
                  if ! nsenter -t1 -m -- /bin/sh -c :; then
                    echo "No shell starts on this node, so neither apt nor dnf can patch it."
                    exit 1
                  fi
                  exec 3>/dev/termination-log
                  exec nsenter -t1 -m -u -i -- /usr/bin/env -i /bin/sh -ec "$0" updates download
                - |
                  # Runs on the node itself, as `sh -ec SCRIPT updates download|install|check`.
                  # File descriptor 3 is the pod's termination message.
                  export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
                  installed=/run/draino-updates-installed
                  booted=$(sed -n 's/^btime //p' /proc/stat)

                  fail() { echo "$*" >&2; exit 1; }

                  # Not every command can be told to wait for a lock. The Job's timeout bounds this.
                  patiently() {
                    until output=$("$@" 2>&1 </dev/null 3>&-); do
                      case $output in
                        *"Could not get lock"* | *"locked by another process"* | *"transaction lock"*)
                          echo "Waiting for the package manager's lock"; sleep 5 ;;
                        *) fail "$output" ;;
                      esac
                    done
                    printf '%s\n' "$output"
                  }

                  apt_get() {
                    DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none NEEDRESTART_SUSPEND=1 UCF_FORCE_CONFFOLD=1 \
                      apt-get -qy -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold \
                        -o APT::Get::Never-Include-Phased-Updates=true "$@"  # Or other nodes could get what the canary did not.
                  }
                  # By default a repository that cannot be reached is only a warning, and the node would seem up to date.
                  apt_refresh() { patiently apt_get -o APT::Update::Error-Mode=any update; }
                  # It takes a new kernel's packages, and removes none.
                  apt_upgrade() { patiently apt_get upgrade --with-new-pkgs "$@"; }
                  apt_has_updates() { apt_upgrade --simulate >/dev/null; printf '%s\n' "$output" | grep -q '^Inst '; }
                  apt_needs_a_reboot() {
                    [ -e /run/reboot-required ] || find /boot -maxdepth 1 -name 'vmlinuz-*' -newerct "@$booted" | grep -q .
                  }
                  apt_download() { apt_upgrade --download-only; }
                  apt_install() {
                    # An earlier try may have been cut short.
                    if ls /var/lib/dpkg/updates | grep -q .; then
                      patiently env DEBIAN_FRONTEND=noninteractive dpkg --force-confold --configure --pending
                    fi
                    apt_upgrade
                  }
                  apt_check() {
                    patiently apt_get check
                    problems=$(dpkg --audit)
                    [ -z "$problems" ] || fail "$problems"
                  }

                  dnf_run() { dnf -y --setopt=exit_on_lock=False '--setopt=*.skip_if_unavailable=False' "$@"; }
                  dnf_refresh() { patiently dnf_run makecache --refresh; }
                  dnf_has_updates() {
                    dnf_run check-update && status=0 || status=$?
                    case $status in 0) return 1 ;; 100) return 0 ;; *) fail "dnf check-update has failed" ;; esac
                  }
                  dnf_needs_a_reboot() {
                    rpm -qa --qf '%{INSTALLTIME} %{NAME}\n' | awk -v booted="$booted" '
                      $1 > booted && $2 ~ /^(kernel(-core|-uek|-rt)?|glibc|systemd|linux-firmware|microcode_ctl)$/ { found = 1 }
                      END { exit !found }'
                  }
                  dnf_download() { patiently dnf_run upgrade --downloadonly; }
                  dnf_install() {
                    patiently dnf_run upgrade
                    # dnf succeeds although a package's own script has failed.
                    if failed=$(printf '%s\n' "$output" | grep -Ei 'scriptlet failed|error in .*scriptlet'); then fail "$failed"; fi
                  }
                  dnf_check() { patiently dnf_run check --dependencies --duplicates; }

                  [ ! -r /etc/os-release ] || . /etc/os-release
                  case " $ID $ID_LIKE " in
                    *" debian "* | *" ubuntu "*) manager=apt program=apt-get ;;
                    *" fedora "* | *" rhel "* | *" centos "*) manager=dnf program=dnf ;;
                    *) program=none ;;
                  esac
                  if [ -e /run/ostree-booted ] || ! command -v "$program" >/dev/null; then
                    fail "This node runs ${PRETTY_NAME:-an unknown system}, which is patched by neither apt nor dnf." \
                      "Leave it out of the roll's nodeSelector, or write a Job for it."
                  fi

                  case $1 in
                    download)
                      ${manager}_check  # A node that is broken already must not be cordoned, nor blame the updates.
                      ${manager}_refresh
                      if ${manager}_has_updates; then
                        ${manager}_download
                      elif ! [ -e $installed ] && ! ${manager}_needs_a_reboot; then
                        echo done >&3
                      fi ;;
                    install)
                      ${manager}_refresh  # A retry must see the mended package.
                      touch $installed
                      ${manager}_install ;;
                    check)
                      ${manager}_check ;;
                  esac
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: install-updates
  namespace: draino-repair
spec:
  suspend: true
  schedule: "@yearly"  # Required, and never used.
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          hostNetwork: true
          hostPID: true
          nodeSelector: {kubernetes.io/os: linux}
          containers:
            - name: install
              image: busybox:1.37
              securityContext: {privileged: true}
              command:
                - sh
                - -ec
                - |
                  if ! nsenter -t1 -m -- /bin/sh -c :; then
                    echo "No shell starts on this node, so neither apt nor dnf can patch it."
                    exit 1
                  fi
                  exec 3>/dev/termination-log
                  exec nsenter -t1 -m -u -i -- /usr/bin/env -i /bin/sh -ec "$0" updates install
                - |
                  # Runs on the node itself, as `sh -ec SCRIPT updates download|install|check`.
                  # File descriptor 3 is the pod's termination message.
                  export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
                  installed=/run/draino-updates-installed
                  booted=$(sed -n 's/^btime //p' /proc/stat)

                  fail() { echo "$*" >&2; exit 1; }

                  # Not every command can be told to wait for a lock. The Job's timeout bounds this.
                  patiently() {
                    until output=$("$@" 2>&1 </dev/null 3>&-); do
                      case $output in
                        *"Could not get lock"* | *"locked by another process"* | *"transaction lock"*)
                          echo "Waiting for the package manager's lock"; sleep 5 ;;
                        *) fail "$output" ;;
                      esac
                    done
                    printf '%s\n' "$output"
                  }

                  apt_get() {
                    DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none NEEDRESTART_SUSPEND=1 UCF_FORCE_CONFFOLD=1 \
                      apt-get -qy -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold \
                        -o APT::Get::Never-Include-Phased-Updates=true "$@"  # Or other nodes could get what the canary did not.
                  }
                  # By default a repository that cannot be reached is only a warning, and the node would seem up to date.
                  apt_refresh() { patiently apt_get -o APT::Update::Error-Mode=any update; }
                  # It takes a new kernel's packages, and removes none.
                  apt_upgrade() { patiently apt_get upgrade --with-new-pkgs "$@"; }
                  apt_has_updates() { apt_upgrade --simulate >/dev/null; printf '%s\n' "$output" | grep -q '^Inst '; }
                  apt_needs_a_reboot() {
                    [ -e /run/reboot-required ] || find /boot -maxdepth 1 -name 'vmlinuz-*' -newerct "@$booted" | grep -q .
                  }
                  apt_download() { apt_upgrade --download-only; }
                  apt_install() {
                    # An earlier try may have been cut short.
                    if ls /var/lib/dpkg/updates | grep -q .; then
                      patiently env DEBIAN_FRONTEND=noninteractive dpkg --force-confold --configure --pending
                    fi
                    apt_upgrade
                  }
                  apt_check() {
                    patiently apt_get check
                    problems=$(dpkg --audit)
                    [ -z "$problems" ] || fail "$problems"
                  }

                  dnf_run() { dnf -y --setopt=exit_on_lock=False '--setopt=*.skip_if_unavailable=False' "$@"; }
                  dnf_refresh() { patiently dnf_run makecache --refresh; }
                  dnf_has_updates() {
                    dnf_run check-update && status=0 || status=$?
                    case $status in 0) return 1 ;; 100) return 0 ;; *) fail "dnf check-update has failed" ;; esac
                  }
                  dnf_needs_a_reboot() {
                    rpm -qa --qf '%{INSTALLTIME} %{NAME}\n' | awk -v booted="$booted" '
                      $1 > booted && $2 ~ /^(kernel(-core|-uek|-rt)?|glibc|systemd|linux-firmware|microcode_ctl)$/ { found = 1 }
                      END { exit !found }'
                  }
                  dnf_download() { patiently dnf_run upgrade --downloadonly; }
                  dnf_install() {
                    patiently dnf_run upgrade
                    # dnf succeeds although a package's own script has failed.
                    if failed=$(printf '%s\n' "$output" | grep -Ei 'scriptlet failed|error in .*scriptlet'); then fail "$failed"; fi
                  }
                  dnf_check() { patiently dnf_run check --dependencies --duplicates; }

                  [ ! -r /etc/os-release ] || . /etc/os-release
                  case " $ID $ID_LIKE " in
                    *" debian "* | *" ubuntu "*) manager=apt program=apt-get ;;
                    *" fedora "* | *" rhel "* | *" centos "*) manager=dnf program=dnf ;;
                    *) program=none ;;
                  esac
                  if [ -e /run/ostree-booted ] || ! command -v "$program" >/dev/null; then
                    fail "This node runs ${PRETTY_NAME:-an unknown system}, which is patched by neither apt nor dnf." \
                      "Leave it out of the roll's nodeSelector, or write a Job for it."
                  fi

                  case $1 in
                    download)
                      ${manager}_check  # A node that is broken already must not be cordoned, nor blame the updates.
                      ${manager}_refresh
                      if ${manager}_has_updates; then
                        ${manager}_download
                      elif ! [ -e $installed ] && ! ${manager}_needs_a_reboot; then
                        echo done >&3
                      fi ;;
                    install)
                      ${manager}_refresh  # A retry must see the mended package.
                      touch $installed
                      ${manager}_install ;;
                    check)
                      ${manager}_check ;;
                  esac
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: check-updates
  namespace: draino-repair
spec:
  suspend: true
  schedule: "@yearly"  # Required, and never used.
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          hostNetwork: true
          hostPID: true
          nodeSelector: {kubernetes.io/os: linux}
          containers:
            - name: check
              image: busybox:1.37
              securityContext: {privileged: true}
              command:
                - sh
                - -ec
                - |
                  if ! nsenter -t1 -m -- /bin/sh -c :; then
                    echo "No shell starts on this node, so neither apt nor dnf can patch it."
                    exit 1
                  fi
                  exec 3>/dev/termination-log
                  exec nsenter -t1 -m -u -i -- /usr/bin/env -i /bin/sh -ec "$0" updates check
                - |
                  # Runs on the node itself, as `sh -ec SCRIPT updates download|install|check`.
                  # File descriptor 3 is the pod's termination message.
                  export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
                  installed=/run/draino-updates-installed
                  booted=$(sed -n 's/^btime //p' /proc/stat)

                  fail() { echo "$*" >&2; exit 1; }

                  # Not every command can be told to wait for a lock. The Job's timeout bounds this.
                  patiently() {
                    until output=$("$@" 2>&1 </dev/null 3>&-); do
                      case $output in
                        *"Could not get lock"* | *"locked by another process"* | *"transaction lock"*)
                          echo "Waiting for the package manager's lock"; sleep 5 ;;
                        *) fail "$output" ;;
                      esac
                    done
                    printf '%s\n' "$output"
                  }

                  apt_get() {
                    DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none NEEDRESTART_SUSPEND=1 UCF_FORCE_CONFFOLD=1 \
                      apt-get -qy -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold \
                        -o APT::Get::Never-Include-Phased-Updates=true "$@"  # Or other nodes could get what the canary did not.
                  }
                  # By default a repository that cannot be reached is only a warning, and the node would seem up to date.
                  apt_refresh() { patiently apt_get -o APT::Update::Error-Mode=any update; }
                  # It takes a new kernel's packages, and removes none.
                  apt_upgrade() { patiently apt_get upgrade --with-new-pkgs "$@"; }
                  apt_has_updates() { apt_upgrade --simulate >/dev/null; printf '%s\n' "$output" | grep -q '^Inst '; }
                  apt_needs_a_reboot() {
                    [ -e /run/reboot-required ] || find /boot -maxdepth 1 -name 'vmlinuz-*' -newerct "@$booted" | grep -q .
                  }
                  apt_download() { apt_upgrade --download-only; }
                  apt_install() {
                    # An earlier try may have been cut short.
                    if ls /var/lib/dpkg/updates | grep -q .; then
                      patiently env DEBIAN_FRONTEND=noninteractive dpkg --force-confold --configure --pending
                    fi
                    apt_upgrade
                  }
                  apt_check() {
                    patiently apt_get check
                    problems=$(dpkg --audit)
                    [ -z "$problems" ] || fail "$problems"
                  }

                  dnf_run() { dnf -y --setopt=exit_on_lock=False '--setopt=*.skip_if_unavailable=False' "$@"; }
                  dnf_refresh() { patiently dnf_run makecache --refresh; }
                  dnf_has_updates() {
                    dnf_run check-update && status=0 || status=$?
                    case $status in 0) return 1 ;; 100) return 0 ;; *) fail "dnf check-update has failed" ;; esac
                  }
                  dnf_needs_a_reboot() {
                    rpm -qa --qf '%{INSTALLTIME} %{NAME}\n' | awk -v booted="$booted" '
                      $1 > booted && $2 ~ /^(kernel(-core|-uek|-rt)?|glibc|systemd|linux-firmware|microcode_ctl)$/ { found = 1 }
                      END { exit !found }'
                  }
                  dnf_download() { patiently dnf_run upgrade --downloadonly; }
                  dnf_install() {
                    patiently dnf_run upgrade
                    # dnf succeeds although a package's own script has failed.
                    if failed=$(printf '%s\n' "$output" | grep -Ei 'scriptlet failed|error in .*scriptlet'); then fail "$failed"; fi
                  }
                  dnf_check() { patiently dnf_run check --dependencies --duplicates; }

                  [ ! -r /etc/os-release ] || . /etc/os-release
                  case " $ID $ID_LIKE " in
                    *" debian "* | *" ubuntu "*) manager=apt program=apt-get ;;
                    *" fedora "* | *" rhel "* | *" centos "*) manager=dnf program=dnf ;;
                    *) program=none ;;
                  esac
                  if [ -e /run/ostree-booted ] || ! command -v "$program" >/dev/null; then
                    fail "This node runs ${PRETTY_NAME:-an unknown system}, which is patched by neither apt nor dnf." \
                      "Leave it out of the roll's nodeSelector, or write a Job for it."
                  fi

                  case $1 in
                    download)
                      ${manager}_check  # A node that is broken already must not be cordoned, nor blame the updates.
                      ${manager}_refresh
                      if ${manager}_has_updates; then
                        ${manager}_download
                      elif ! [ -e $installed ] && ! ${manager}_needs_a_reboot; then
                        echo done >&3
                      fi ;;
                    install)
                      ${manager}_refresh  # A retry must see the mended package.
                      touch $installed
                      ${manager}_install ;;
                    check)
                      ${manager}_check ;;
                  esac
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: reboot-after-updates
  namespace: draino-repair
spec:
  suspend: true
  schedule: "@yearly"  # Required, and never used.
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # A kubelet under disk or PID pressure admits only critical pods.
          priorityClassName: system-node-critical
          # While the network plugin is broken, only a pod on the host's network starts.
          hostNetwork: true
          hostPID: true
          nodeSelector: {kubernetes.io/os: linux}
          containers:
            - name: reboot
              image: busybox:1.37
              command:
                - sh
                - -ec
                - |
                  # A kubelet may run this pod again after the boot.
                  boot=$(cat /host/proc/sys/kernel/random/boot_id)
                  [ "$boot" = "${BOOT_ID:-$boot}" ] || exit 0
                  if [ -d /host/run/systemd/seats ]; then
                    # Through logind, so that the kubelet can first stop its pods.
                    chroot /host busctl call org.freedesktop.login1 /org/freedesktop/login1 \
                      org.freedesktop.login1.Manager Reboot b false
                  else
                    kill -39 1  # SIGRTMIN+5
                  fi
                  sleep 600
              volumeMounts: [{name: host, mountPath: /host, readOnly: true}]
              securityContext:
                runAsUser: 0
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL], add: [KILL, SYS_CHROOT]}
                appArmorProfile: {type: Unconfined}  # From Kubernetes 1.30. The default profile stops the signal.
          volumes: [{name: host, hostPath: {path: /}}]
---
# GKE refuses a critical pod outside kube-system unless a quota covers it. This one is no real limit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: critical-update-pods
  namespace: draino-repair
spec:
  hard: {pods: "5000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
