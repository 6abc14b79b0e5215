from django.core import mail
from django.test import TestCase

from accounts.models import Account
from treadle.django import app
from treadle.testing import Sandbox


class Trials(TestCase):
    def test_the_nightly_job_ends_a_trial_once(self):
        with Sandbox(app) as box:
            self.client.post("/", {"email": "ada@example.com"})
            box.advance("13d")
            self.assertEqual([message.subject for message in mail.outbox], ["Welcome"])
            box.advance("5d")
        self.assertEqual([message.subject for message in mail.outbox], ["Welcome", "Your trial has ended"])
        self.assertIsNone(Account.objects.get().trial_ends)
