FROM lab/iptables:bookworm AS system
COPY system/ /usr/local/bin/

FROM system AS pause
ENTRYPOINT ["pause"]

FROM system AS coredns
ENTRYPOINT ["coredns"]

FROM lab/systemd:bookworm AS node
COPY rootfs/ /
RUN --network=none systemctl enable containerd kubelet \
 && systemctl set-default multi-user.target \
 && systemctl mask systemd-binfmt systemd-sysctl getty.target console-getty
ENV container=docker
STOPSIGNAL SIGRTMIN+3
