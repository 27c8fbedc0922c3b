#include "plan/egress.h"

#include <stdlib.h>

#include "base/json.h"
#include "plan/ask_tool.h"
#include "plan/installation.h"
#include "plan/nodes.h"
#include "policy/environment.h"
#include "policy/network.h"

/* pip's own reading of its settings. Its default index keeps its files on a second host. */
static const char pip_question[] =
        "import json\n"
        "from pip._internal.commands import create_command\n"
        "from pip._internal.models.index import PyPI\n"
        "options, _ = create_command('install').parse_args([])\n"
        "indexes = [options.index_url, *options.extra_index_urls]\n"
        "default = any(url.rstrip('/') == PyPI.simple_url.rstrip('/') for url in indexes)\n"
        "print(json.dumps({'index': options.index_url, 'extra': options.extra_index_urls,\n"
        "                  'files': 'https://' + PyPI.file_storage_domain if default else None,\n"
        "                  'trusted': options.trusted_hosts, 'cert': options.cert}))\n";

static const char *const ca_variables[] = {
	"SSL_CERT_FILE",     "SSL_CERT_DIR",   "CURL_CA_BUNDLE",      "REQUESTS_CA_BUNDLE",
	"PIP_CERT",          "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "DENO_CERT",
	"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
};

struct registry {
	struct plan *plan;
	const struct value *rule;
	struct error *err;
	bool failed;
};

static void set(struct plan *plan, const char *name, const char *value)
{
	if (value && value[0] != '\0')
		environment_put(plan->arena, &plan->env,
		                text_format(plan->arena, "%s=%s", name, value));
}

static void add_certificates(struct plan *plan, const char *variable, const char *paths)
{
	struct strings each = text_split(plan->arena, paths ?: "", ":");

	for_each(path, &each)
		if ((*path)[0] == '/')
			installation_add_path(plan, *path, NULL);
	set(plan, variable, paths);
}

/* Allows the URL's host, and returns the URL without its user, password or query. */
static const char *allow_url(struct registry *registry, const char *text)
{
	struct arena *arena = registry->plan->arena;
	struct value value = { .origin = registry->rule->origin };
	struct network_rule *rule = arena_alloc(arena, 1, sizeof(*rule));
	struct host_url url;

	if (!text || text_after(text, "file:") || text[0] == '/')
		return text;
	if (host_split(arena, text, &url, registry->err) < 0 ||
	    network_rule_parse(arena, value.text = host_with_port(arena, url.host, url.port), rule,
	                       registry->err) < 0) {
		/* The parser's own message could quote a piece of a password. */
		error_set(registry->err, 0, "", "one of %s's registry URLs is malformed",
		          registry->rule->text);
		registry->failed = true;
		return "";
	}
	/* A company's mirror is on a private network, and the caller's own settings name it. */
	rule->vouched = true;
	value.parsed = rule;
	vector_push(arena, &registry->plan->network.allow, value);
	if (url.port == (text_equal(url.scheme, "http") ? 80 : 443) && !strchr(url.host, ':'))
		url.port = PORT_UNSTATED;
	return text_format(arena, "%s://%s%.*s", url.scheme,
	                   host_with_port(arena, url.host, url.port), (int)strcspn(url.path, "?#"),
	                   url.path);
}

static const char *string_at(struct arena *arena, const json_t *object, const char *key)
{
	const char *string = json_string_value(json_object_get(object, key));

	return string ? text_copy(arena, string) : NULL;
}

static void follow_pip(struct registry *registry, json_t *answer)
{
	struct plan *plan = registry->plan;
	const char *index = allow_url(registry, string_at(plan->arena, answer, "index"));
	struct strings trusted = { 0 };
	struct strings extra = { 0 };
	json_t *item;
	size_t at;

	json_array_foreach(json_object_get(answer, "extra"), at, item) vector_push(
	        plan->arena, &extra, allow_url(registry, json_string_value(item) ?: "/"));
	json_array_foreach(json_object_get(answer, "trusted"), at, item)
	        vector_push(plan->arena, &trusted, json_string_value(item) ?: "");
	allow_url(registry, string_at(plan->arena, answer, "files"));
	set(plan, "PIP_INDEX_URL", index);
	set(plan, "UV_INDEX_URL", index);
	set(plan, "PIP_EXTRA_INDEX_URL", text_join(plan->arena, &extra, " "));
	set(plan, "PIP_TRUSTED_HOST", text_join(plan->arena, &trusted, " "));
	add_certificates(plan, "PIP_CERT", string_at(plan->arena, answer, "cert"));
}

static void follow_npm(struct registry *registry, json_t *answer)
{
	struct plan *plan = registry->plan;
	struct buffer npmrc = buffer_new(plan->arena);
	const char *key;
	json_t *item;

	json_object_foreach(answer, key,
	                    item) if (json_is_string(item) &&
	                              (text_equal(key, "registry") ||
	                               (key[0] == '@' && text_ends_with(key, ":registry"))))
	        buffer_format(&npmrc, "%s=%s\n", key, allow_url(registry, json_string_value(item)));
	nodes_add_file(plan, JAIL_HOME "/.npmrc", npmrc.data);
	add_certificates(plan, "npm_config_cafile", string_at(plan->arena, answer, "cafile"));
}

static int add_registry(struct plan *plan, const struct value *rule, struct error *err)
{
	static const char *const ask_pip[] = { "python3", "-E", "-c", pip_question, NULL };
	static const char *const ask_npm[] = {
		"npm", "config", "list", "--json", "--no-update-notifier", NULL
	};
	struct registry registry = { plan, rule, err, false };
	bool pip = text_equal(rule->text, "pip");
	const char *text = ask_tool(plan, pip ? ask_pip : ask_npm, err);
	json_t *answer = text ? json_loads(text, 0, NULL) : NULL;

	if (!answer)
		return text ? fail(err, "cannot read %s's settings", rule->text) : -1;
	(pip ? follow_pip : follow_npm)(&registry, answer);
	json_decref(answer);
	return registry.failed ? -1 : 0;
}

int egress_add(struct plan *plan, struct error *err)
{
	const struct network_policy *policy = &plan->policy->network;

	plan->network = *policy;
	plan->network.allow = (struct values){ 0 };
	for_each(value, &policy->allow) {
		const struct network_rule *rule = value->parsed;

		if (rule->port == PORT_ANY && network_is_localhost(&rule->host)) {
			error_set(err, 0, "name each port, as in localhost:5432",
			          "the jail's own loopback cannot give way to the host's on every "
			          "port");
			return fail_at(err, value->origin);
		}
		vector_push(plan->arena, &plan->network.allow, *value);
	}
	if (policy->allow.count + policy->registries.count > 0)
		for_each_of(variable, ca_variables)
			add_certificates(plan, *variable, getenv(*variable));
	for_each(rule, &policy->registries) {
		if (plan->request.asks_tools && add_registry(plan, rule, err) < 0) {
			error_add_remedy(err,
			                 "check that %s works on the host, or name the registry "
			                 "with --allow-net",
			                 rule->text);
			return fail_at(err, rule->origin);
		}
	}
	return 0;
}
