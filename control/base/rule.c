#include "control/base/rule.h"

bool wh_rule_holds(enum wh_rule rule)
{
	(void)rule;
	return true;
}
