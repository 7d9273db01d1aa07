/* An operator's command on the control core, carried out a few objects at a time. */
#pragma once

#include "control/admin/mail.h"
#include "control/core/control.h"

void wh_admin_on_command(struct wh_control *control, const struct wh_mail_command *command);

/* Takes a few steps in `control->job`. Returns whether there were any to take. */
bool wh_admin_advance(struct wh_control *control);
