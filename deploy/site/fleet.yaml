apiVersion: machineconfigserver.dev/v1beta1
kind: Fleet
metadata:
  name: site
spec:
  inventory: hosts.csv
  hostVars: hosts/
  vars:
    domain: site.example.com
    network: 192.0.2.0/24
    dns: [192.0.2.2, 192.0.2.3]
    # Put your public keys here.
    ssh_keys: []
  images:
    fcos: {stream: stable}
    fcos-arm: {stream: stable, architectures: [aarch64]}
    flatcar:
      os: flatcar
      kernel: /srv/images/flatcar_production_pxe.vmlinuz
      initrd: [/srv/images/flatcar_production_pxe_image.cpio.gz]
  pools:
    control:
      configs: [base.tmpl.bu, network/single.tmpl.bu, control.tmpl.bu]
      image: fcos
    worker:
      configs: [base.tmpl.bu, network/bond.tmpl.bu, data-disks.tmpl.bu]
      image: fcos
      vars:
        vlans:
          - {id: 20, network: 198.51.100.0/24}
    arm:
      configs: [base.tmpl.bu, network/single.tmpl.bu, data-disks.tmpl.bu]
      image: fcos-arm
      kernelArguments: ["console=ttyAMA0,115200"]
    edge:
      configs: [base.tmpl.bu, edge.tmpl.bu]
      image: flatcar
      live: true
