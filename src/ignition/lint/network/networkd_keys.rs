//! The sections and keys of systemd-networkd's files.

use crate::ignition::lint::names::Names;

const NETWORK_SECTIONS: Names = Names(
    "Match Link Network Address Route RoutingPolicyRule NextHop Neighbor DHCP DHCPv4 DHCPv6 DHCPServer \
     DHCPServerStaticLease DHCPPrefixDelegation IPv6AcceptRA IPv6SendRA IPv6Prefix IPv6RoutePrefix Bridge BridgeFDB \
     BridgeMDB BridgeVLAN LLDP SR-IOV",
);
const NETDEV_SECTIONS: Names = Names("Match NetDev Bond Bridge VLAN VXLAN VXCAN WLAN WireGuard WireGuardPeer Tunnel");
const LINK_SECTIONS: Names = Names("Match Link SR-IOV");

const MATCH: Names = Names(
    "MACAddress PermanentMACAddress Path Driver Type Kind Property Name WLANInterfaceType SSID BSSID Host \
     Virtualization KernelCommandLine KernelVersion Version Credential Architecture Firmware",
);
const LINK: Names = Names(
    "MACAddress MTUBytes ARP Multicast AllMulticast Promiscuous Unmanaged Group RequiredForOnline \
     RequiredFamilyForOnline ActivationPolicy",
);
const NETWORK: Names = Names(
    "Description DHCP DHCPServer LinkLocalAddressing IPv6LinkLocalAddressGenerationMode IPv6StableSecretAddress \
     IPv4LL IPv4LLStartAddress IPv4LLRoute DefaultRouteOnDevice LLMNR MulticastDNS DNSOverTLS DNSSEC \
     DNSSECNegativeTrustAnchors LLDP EmitLLDP BindCarrier Address Gateway DNS UseDomains Domains DNSDefaultRoute NTP \
     IPForward IPv4Forwarding IPv6Forwarding IPMasquerade IPv6PrivacyExtensions IPv6AcceptRA \
     IPv6AcceptRouterAdvertisements IPv6DuplicateAddressDetection IPv4DuplicateAddressDetectionTimeoutSec \
     IPv6HopLimit IPv6RetransmissionTimeSec IPv4ReversePathFilter MulticastIGMPVersion IPv4AcceptLocal \
     IPv4RouteLocalnet IPv4SrcValidMark IPv4ProxyARP IPv4ProxyARPPrivateVLAN ProxyARP IPv6ProxyNDP \
     IPv6ProxyNDPAddress IPv6SendRA IPv6PrefixDelegation IPv6Token DHCPPrefixDelegation DHCPv6PrefixDelegation \
     IPv6MTUBytes MPLSRouting KeepMaster BatmanAdvanced Bond Bridge VRF IPoIB IPVLAN IPVTAP L2TP MACsec MACVLAN \
     MACVTAP Tunnel VLAN VXLAN Xfrm ActiveSlave PrimarySlave ConfigureWithoutCarrier IgnoreCarrierLoss \
     KeepConfiguration",
);
const ADDRESS: Names = Names(
    "Address Peer Broadcast Label PreferredLifetime Scope RouteMetric HomeAddress DuplicateAddressDetection \
     ManageTemporaryAddress AddPrefixRoute PrefixRoute AutoJoin NetLabel NFTSet",
);
const ROUTE: Names = Names(
    "Gateway GatewayOnLink GatewayOnlink Destination Source Metric IPv6Preference Scope PreferredSource Table \
     HopLimit Protocol Type InitialCongestionWindow InitialAdvertisedReceiveWindow QuickAck FastOpenNoCookie \
     TTLPropagate MTUBytes TCPAdvertisedMaximumSegmentSize TCPCongestionControlAlgorithm TCPRetransmissionTimeoutSec \
     MultiPathRoute NextHop",
);
const NETDEV: Names = Names("Description Name Kind MTUBytes MACAddress");
const VLAN: Names = Names("Id Protocol GVRP MVRP LooseBinding ReorderHeader EgressQOSMaps IngressQOSMaps");
const BOND: Names = Names(
    "Mode TransmitHashPolicy LACPTransmitRate MIIMonitorSec PeerNotifyDelaySec UpDelaySec DownDelaySec \
     LearnPacketIntervalSec AdSelect AdActorSystemPriority AdUserPortKey AdActorSystem FailOverMACPolicy ARPValidate \
     ARPIntervalSec ARPIPTargets ARPAllTargets ARPMissedMax PrimaryReselectPolicy ResendIGMP PacketsPerSlave \
     GratuitousARP AllSlavesActive DynamicTransmitLoadBalancing MinLinks",
);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    Network,
    Netdev,
    Link,
}

impl FileKind {
    pub fn of(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1 {
            "network" => Some(Self::Network),
            "netdev" => Some(Self::Netdev),
            "link" => Some(Self::Link),
            _ => None,
        }
    }

    /// The rarer sections are not listed.
    pub fn common_sections(self) -> Names {
        match self {
            Self::Network => NETWORK_SECTIONS,
            Self::Netdev => NETDEV_SECTIONS,
            Self::Link => LINK_SECTIONS,
        }
    }

    /// Returns the sections whose every key is known.
    pub fn keys(self) -> &'static [(&'static str, Names)] {
        match self {
            Self::Network => {
                &[("Match", MATCH), ("Link", LINK), ("Network", NETWORK), ("Address", ADDRESS), ("Route", ROUTE)]
            }
            Self::Netdev => &[("NetDev", NETDEV), ("VLAN", VLAN), ("Bond", BOND)],
            Self::Link => &[],
        }
    }
}
