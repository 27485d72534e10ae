"""The WSGI application: pretix with its static files, and one event whose quota is QUOTA free tickets."""

import os
from datetime import timedelta

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.utils import timezone
from django_scopes import scopes_disabled
from whitenoise import WhiteNoise

application = WhiteNoise(get_wsgi_application(), root=settings.STATIC_ROOT, prefix="static/")


def open_event() -> None:
    # Models can be imported only once Django is set up.
    from pretix.base.models import Organizer
    from pretix.base.settings import GlobalSettingsObject

    GlobalSettingsObject().settings.update_check_perform = False
    organizer = Organizer.objects.create(name="Demo", slug="demo")
    event = organizer.events.create(
        name="Gig", slug="gig", currency="EUR", live=True, date_from=timezone.now() + timedelta(days=30)
    )
    event.settings.attendee_names_asked = False
    event.settings.invoice_address_asked = False
    ticket = event.items.create(name="Standing", default_price=0, admission=True)
    event.quotas.create(name="Hall", size=int(os.environ["QUOTA"])).items.add(ticket)
    team = organizer.teams.create(name="Gateway", all_events=True, all_event_permissions=True)
    team.tokens.create(name="Mirror", token=os.environ["PRETIX_TOKEN"])


with scopes_disabled():
    open_event()
