#include "confine/redirect.h"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <stdbool.h>

#include "confine/loopback.h"
#include "confine/netlink.h"

#define NAME "jail" /* of the table and of its chain */
#define DESTINATION_NAT_PRIORITY (-100)
#define IPV4_DESTINATION_OFFSET 16
#define IPV6_DESTINATION_OFFSET 24

/* An expression's attributes lie two levels deep. */
struct expression {
	struct nlmsghdr *rule;
	struct nlattr *element, *data;
};

static struct expression begin(struct nlmsghdr *rule, const char *name)
{
	struct nlattr *element = mnl_attr_nest_start(rule, NFTA_LIST_ELEM);

	mnl_attr_put_strz(rule, NFTA_EXPR_NAME, name);
	return (struct expression){ rule, element, mnl_attr_nest_start(rule, NFTA_EXPR_DATA) };
}

static void end(struct expression expression)
{
	mnl_attr_nest_end(expression.rule, expression.data);
	mnl_attr_nest_end(expression.rule, expression.element);
}

static void put_number(struct nlmsghdr *message, uint16_t type, uint32_t number)
{
	mnl_attr_put_u32(message, type, htonl(number));
}

static void put_value(struct nlmsghdr *rule, uint16_t type, const void *value, size_t size)
{
	struct nlattr *data = mnl_attr_nest_start(rule, type);

	mnl_attr_put(rule, NFTA_DATA_VALUE, size, value);
	mnl_attr_nest_end(rule, data);
}

static void require(struct nlmsghdr *rule, enum nft_cmp_ops comparison, const void *value,
                    size_t size)
{
	struct expression expression = begin(rule, "cmp");

	put_number(rule, NFTA_CMP_SREG, NFT_REG_1);
	put_number(rule, NFTA_CMP_OP, comparison);
	put_value(rule, NFTA_CMP_DATA, value, size);
	end(expression);
}

static void require_tcp(struct nlmsghdr *rule)
{
	struct expression expression = begin(rule, "meta");

	put_number(rule, NFTA_META_KEY, NFT_META_L4PROTO);
	put_number(rule, NFTA_META_DREG, NFT_REG_1);
	end(expression);
	require(rule, NFT_CMP_EQ, &(uint8_t){ IPPROTO_TCP }, 1);
}

static void exclude_destination(struct nlmsghdr *rule, bool ipv4, const void *prefix, size_t size)
{
	struct expression expression = begin(rule, "payload");

	put_number(rule, NFTA_PAYLOAD_DREG, NFT_REG_1);
	put_number(rule, NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
	put_number(rule, NFTA_PAYLOAD_OFFSET,
	           ipv4 ? IPV4_DESTINATION_OFFSET : IPV6_DESTINATION_OFFSET);
	put_number(rule, NFTA_PAYLOAD_LEN, (uint32_t)size);
	end(expression);
	require(rule, NFT_CMP_NEQ, prefix, size);
}

static void load(struct nlmsghdr *rule, enum nft_registers into, const void *value, size_t size)
{
	struct expression expression = begin(rule, "immediate");

	put_number(rule, NFTA_IMMEDIATE_DREG, into);
	put_value(rule, NFTA_IMMEDIATE_DATA, value, size);
	end(expression);
}

/* meta l4proto tcp, daddr != loopback, daddr != own, dnat to own:REDIRECT_PORT */
static void put_expressions(struct nlmsghdr *rule, int family)
{
	bool ipv4 = family == AF_INET;
	size_t size = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	struct nlattr *list = mnl_attr_nest_start(rule, NFTA_RULE_EXPRESSIONS);
	struct expression nat;
	struct in6_addr own;

	inet_pton(family, ipv4 ? LOOPBACK_IPV4 : LOOPBACK_IPV6, &own);
	require_tcp(rule);
	if (ipv4)
		exclude_destination(rule, ipv4, &(uint8_t){ IN_LOOPBACKNET }, 1);
	else
		exclude_destination(rule, ipv4, &in6addr_loopback, size);
	exclude_destination(rule, ipv4, &own, size);
	load(rule, NFT_REG_1, &own, size);
	load(rule, NFT_REG_2, &(uint16_t){ htons(REDIRECT_PORT) }, sizeof(uint16_t));
	nat = begin(rule, "nat");
	put_number(rule, NFTA_NAT_TYPE, NFT_NAT_DNAT);
	put_number(rule, NFTA_NAT_FAMILY, (uint32_t)family);
	put_number(rule, NFTA_NAT_REG_ADDR_MIN, NFT_REG_1);
	put_number(rule, NFTA_NAT_REG_PROTO_MIN, NFT_REG_2);
	end(nat);
	mnl_attr_nest_end(rule, list);
}

/* NFPROTO_IPV4 and NFPROTO_IPV6 equal AF_INET and AF_INET6. */
static struct nlmsghdr *create(struct netlink_batch *batch, int type, int family)
{
	const struct nfgenmsg header = { .nfgen_family = (uint8_t)family };

	return netlink_add(batch, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE, &header,
	                   sizeof(header));
}

int redirect_install(int family)
{
	const struct nfgenmsg bracket = { .res_id = htons(NFNL_SUBSYS_NFTABLES) };
	struct netlink_batch batch = { 0 };
	struct nlmsghdr *message;
	struct nlattr *hook;

	netlink_add(&batch, NFNL_MSG_BATCH_BEGIN, 0, &bracket, sizeof(bracket));
	mnl_attr_put_strz(create(&batch, NFT_MSG_NEWTABLE, family), NFTA_TABLE_NAME, NAME);

	message = create(&batch, NFT_MSG_NEWCHAIN, family);
	mnl_attr_put_strz(message, NFTA_CHAIN_TABLE, NAME);
	mnl_attr_put_strz(message, NFTA_CHAIN_NAME, NAME);
	mnl_attr_put_strz(message, NFTA_CHAIN_TYPE, "nat");
	hook = mnl_attr_nest_start(message, NFTA_CHAIN_HOOK);
	put_number(message, NFTA_HOOK_HOOKNUM, NF_INET_LOCAL_OUT);
	put_number(message, NFTA_HOOK_PRIORITY, (uint32_t)DESTINATION_NAT_PRIORITY);
	mnl_attr_nest_end(message, hook);

	message = create(&batch, NFT_MSG_NEWRULE, family);
	mnl_attr_put_strz(message, NFTA_RULE_TABLE, NAME);
	mnl_attr_put_strz(message, NFTA_RULE_CHAIN, NAME);
	put_expressions(message, family);

	netlink_add(&batch, NFNL_MSG_BATCH_END, 0, &bracket, sizeof(bracket));
	return netlink_send(&batch, NETLINK_NETFILTER);
}
