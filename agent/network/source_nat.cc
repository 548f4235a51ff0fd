#include "agent/network/source_nat.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include <utility>

#include "agent/network/netlink.h"
#include "common/base/status.h"

namespace drover::agent {

// In nft's words: chain out { type nat hook postrouting priority 100; oif LINK snat to ADDRESS }
absl::Status AddSourceNat(uint32_t link, in_addr address) {
  ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_NETFILTER));
  const auto begin = [&](int type, int table_attribute) {
    netlink.Begin(NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE | NLM_F_ACK,
                  nfgenmsg{.nfgen_family = NFPROTO_IPV4});
    netlink.PutText(table_attribute, "drover");
  };
  const auto expression = [&](const char* name,
                              std::initializer_list<std::pair<int, uint32_t>> numbers,
                              int data_attribute = 0, uint32_t data = 0) {
    netlink.Nest(NFTA_LIST_ELEM, [&] {
      netlink.PutText(NFTA_EXPR_NAME, name);
      netlink.Nest(NFTA_EXPR_DATA, [&] {
        for (const auto& [attribute, number] : numbers) netlink.Put(attribute, htonl(number));
        if (data_attribute != 0)
          netlink.Nest(data_attribute, [&] { netlink.Put(NFTA_DATA_VALUE, data); });
      });
    });
  };
  const nfgenmsg batch = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};
  netlink.Begin(NFNL_MSG_BATCH_BEGIN, 0, batch);
  begin(NFT_MSG_NEWTABLE, NFTA_TABLE_NAME);
  begin(NFT_MSG_NEWCHAIN, NFTA_CHAIN_TABLE);
  netlink.PutText(NFTA_CHAIN_NAME, "out");
  netlink.PutText(NFTA_CHAIN_TYPE, "nat");
  netlink.Nest(NFTA_CHAIN_HOOK, [&] {
    netlink.Put(NFTA_HOOK_HOOKNUM, htonl(NF_INET_POST_ROUTING));
    netlink.Put(NFTA_HOOK_PRIORITY, htonl(100));
  });
  begin(NFT_MSG_NEWRULE, NFTA_RULE_TABLE);
  netlink.PutText(NFTA_RULE_CHAIN, "out");
  netlink.Nest(NFTA_RULE_EXPRESSIONS, [&] {
    expression("meta", {{NFTA_META_KEY, NFT_META_OIF}, {NFTA_META_DREG, NFT_REG_1}});
    expression("cmp", {{NFTA_CMP_SREG, NFT_REG_1}, {NFTA_CMP_OP, NFT_CMP_EQ}}, NFTA_CMP_DATA, link);
    expression("immediate", {{NFTA_IMMEDIATE_DREG, NFT_REG_1}}, NFTA_IMMEDIATE_DATA,
               address.s_addr);
    expression("nat", {{NFTA_NAT_TYPE, NFT_NAT_SNAT},
                       {NFTA_NAT_FAMILY, NFPROTO_IPV4},
                       {NFTA_NAT_REG_ADDR_MIN, NFT_REG_1}});
  });
  netlink.Begin(NFNL_MSG_BATCH_END, 0, batch);
  return netlink.Send("add a rule to nftables");
}

}  // namespace drover::agent
