# kind must find something to apply here; the pod network itself is /etc/cni/net.d/10-pods.conflist.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lab-pod-network
  namespace: kube-system
