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
