"""The method behind docs/reference/performance.md. Each measure has a control plane of its own.

The operator is a process of its own, under the shipped roles. Nodes are about 10 KB, with 20 labels and 40
images, and 50 a second update their status. Each ratio compares the medians of five runs, taken in turn
with the baseline's. Start-up, `status` at 5,000 nodes, `history`, the rescheduler, the comparison with
flags alone and the estate with `prepare` had three. Peak memory with everything on is from one run. The
machine is a virtual one whose speed varies by up to a factor of two, so a result near its target can fall
on either side.
- An estate is drawn from a seed that we do not tune on. Three nodes in eight belong to stores of three,
  each under a budget of one, whose pods start in 12 s and cannot move. The others run web services of two
  to four replicas that start in 3 s, half of them under a budget. A download takes 1 to 3 s, a reboot 6 to
  10 s, and a sixth of the nodes may be out.
- The estate's script does what kured and system-upgrade-controller do, with the same slots and without
  their polling: it takes the next node by name when a slot is free. Its floor is worked out: every slot is
  always busy, and no request takes time.
- Everything on is 50 policies, history, 100 nodes in repair, a roll with a canary over all nodes, 20 pods
  that ask for time, and 150,000 pods, of which one changes ten times a second. It is measured until the
  roll has rebooted 30 nodes. Those nodes are empty, so `--reserve-capacity` keeps its view of every pod but
  makes no placeholder.
- Elsewhere, the floor is the least program that does the job: one watch, one request, no checks. The script
  makes the operator's requests one after another.
- The roll of 20 nodes is a NodeRoll with `waitForWorkloads: 0s`, because the floor waits only for the
  budgets.
- The download fetches every pod from the API server's cache, as we do, and decodes none. The limit for a
  later capacity answer is a tenth of the 46 s that it takes to list every pod from etcd and decide.
- Drains and cordons are timed from when the condition's write is sent until a watch shows the cordon or the
  last pod gone. Outside the estates, pods stop at once, and a reboot takes no time.
- From 500 nodes on, the nodes are copies written straight into etcd. The controller manager and the
  scheduler are off, except for the roll of 20 nodes and the repair.
- Every node has 30 pods for everything on, the capacity check and the rescheduler. Elsewhere only the
  drained nodes have pods. The pods are 2 KB with one label; real ones take longer to list.
- A stall is the longest that a 5 ms timer on the event loop was late. Memory is the process's peak resident
  set.
- With the sandbox's etcd, 3.4.16, the API server answers an up-to-date list of one node's pods by reading
  every pod. We ask its cache first, and make at most two such lists at once. Newer etcds were not measured.
"""
