# EKS's node monitoring agent, whose conditions are faulty when False.
# Leave EKS's own node repair off for these nodes, or both will act.
apiVersion: draino.dev/v1alpha1
kind: DrainPolicy
metadata:
  name: eks
spec:
  nodeSelector: {}
  triggers:
    - {name: accelerator, condition: AcceleratedHardwareReady, status: "False", for: 5m}
    - {name: kernel, condition: KernelReady, status: "False", for: 15m}
    - {name: network, condition: NetworkingReady, status: "False", for: 15m}
    - {name: storage, condition: StorageReady, status: "False", for: 15m}
    - {name: runtime, condition: ContainerRuntimeReady, status: "False", for: 15m}
